"""Reads a column of chats, in OpenAI's shape or in ShareGPT's."""

import json
from dataclasses import replace
from typing import Any

from vestige.core.errors import InputError, require, some
from vestige.data.tables import Numeral, Table, plain_name
from vestige.data.turns import TOOLS, TRAINED

CHAT_COLUMNS = ("messages", "conversations", "conversation")
_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "function_call"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "observation", "function_response", "ipython"], "tool"),
}
Turns = list[dict[str, Any]]


def chat_column(table: Table, named: str | None = None) -> str | None:
    names = {plain_name(column): column for column in table.columns}
    return next((names[name] for name in map(plain_name, [named] if named else CHAT_COLUMNS) if name in names), None)


def read_chats(table: Table, column: str, train_on_all: bool = False) -> list[Turns]:
    chats = []
    for index, record in enumerate(table.records):
        try:
            chats.append(_chat(record, column, train_on_all))
        except InputError as error:
            raise InputError(f"{table.place(index)}: '{column}' {error}") from error
    return chats


def is_one_exchange(turns: Turns) -> bool:
    spoken = [turn for turn in turns if turn["role"] != "system"]
    return [turn["role"] for turn in spoken] == ["user", "assistant"] and "tool_calls" not in spoken[1]


def with_messages(table: Table, column: str, chats: list[Turns]) -> Table:
    """Each chat becomes JSON text in the column `messages`."""
    records = [
        {key: value for key, value in record.items() if plain_name(key) not in (plain_name(column), "messages")}
        | {"messages": json.dumps(turns, ensure_ascii=False)}
        for record, turns in zip(table.records, chats, strict=True)
    ]
    return replace(table, records=records)


def with_questions(table: Table, chats: list[Turns], warnings: list[str]) -> Table:
    """For chats that are each one exchange."""
    records = []
    for record, turns in zip(table.records, chats, strict=True):
        question, answer = (turn["content"] for turn in turns if turn["role"] != "system")
        records.append({**record, "question": question, "answer": answer})
    if instructed := sum(len(turns) > 2 for turns in chats):
        warnings.append(
            f"{table.source}: the system messages of {instructed} rows are not used. Set model.system_prompt."
        )
    return replace(table, records=records)


def _chat(record: dict[str, Any], column: str, train_on_all: bool) -> Turns:
    cells = {plain_name(name): value for name, value in record.items()}
    messages = _parsed(cells.get(plain_name(column)))
    require(isinstance(messages, list) and bool(messages), "must be a list of messages, each with a role and text.")
    turns: Turns = []
    for number, message in enumerate(messages, 1):
        try:
            turns.append(_turn(message, train_on_all))
        except InputError as error:
            raise InputError(f"has a bad turn {number}: {error}") from error
    require(any(turn.get(TRAINED) for turn in turns), "has no assistant turn to train on.")
    turns = _results_in_order(turns)
    if isinstance(system := cells.get("system"), str) and system.strip() and turns[0]["role"] != "system":
        turns.insert(0, _turn({"role": "system", "content": system}, train_on_all))
    if tools := _parsed(cells.get(TOOLS) or cells.get("functions")):
        require(
            isinstance(tools, list) and all(isinstance(t, dict) for t in tools),
            "has tools that are no list of schemas.",
        )
        turns[0][TOOLS] = [{"type": "function", "function": tool.get("function", tool)} for tool in tools]
    return turns


def _turn(message: Any, train_on_all: bool) -> dict[str, Any]:
    require(isinstance(message, dict), "it must have a role and text.")
    fields = {plain_name(name): value for name, value in message.items() if value is not None}

    def field(*names: str) -> Any:
        return next((fields[plain_name(name)] for name in names if plain_name(name) in fields), None)

    given = str(field("role", "from") or "").strip().lower()
    require(bool(given), "it has no 'role' or 'from'.")
    require(given in _ROLES, f"the role '{given[:40]}' is none of {some(dict.fromkeys(_ROLES.values()))}.")
    role, content, calls = _ROLES[given], field("content", "value", "refusal"), field("tool_calls", "function_call")
    if given == "function_call":
        content, calls = "", content
    require(content is not None or bool(calls), "it has no 'content' or 'value'.")
    turn: dict[str, Any] = {"role": role, "content": _text("" if content is None else content, role).strip()}
    if calls:
        require(role == "assistant", "only the assistant can call a tool.")
        calls = _parsed(calls)
        turn["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    require(
        role != "assistant" or bool(turn["content"] or calls), "the assistant says nothing. Fill it in or remove it."
    )
    kept = {"reasoning_content": field("reasoning_content"), "name": None if role == "tool" else field("name")}
    turn |= {key: str(value) for key, value in kept.items() if value}
    turn |= {"tool_call_id": field("tool_call_id")} if role == "tool" else {}
    is_trained = (role == "assistant" or train_on_all) and field("weight") != 0 and bool(turn["content"] or calls)
    return turn | ({TRAINED: True} if is_trained else {})


def _text(content: Any, role: str) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
        require(role == "tool", "it has a part that is not text, such as an image.")
    require(role == "tool" or not isinstance(content, dict), "its content must be text, or a list of text parts.")
    return json.dumps(content, ensure_ascii=False, default=str)


def _call(call: Any) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise InputError("a tool call has no function's name.")
    arguments = _parsed(function.get("arguments") or {})
    require(isinstance(arguments, dict), f"the arguments for '{function['name']}' are no JSON object.")
    return {"name": function["name"], "arguments": arguments, "id": call.get("id")}


def _results_in_order(turns: Turns) -> Turns:
    """Results follow in the order of their calls, so that the ids, which only one shape has, can go."""
    asked: list[Any] = []
    last, keys = 0, []
    for place, turn in enumerate(turns):
        if turn["role"] != "tool":
            last, asked = place, [call.pop("id") for call in turn.get("tool_calls", ())]
        answered = turn.pop("tool_call_id", None)
        keys.append((last, turn["role"] == "tool", asked.index(answered) if answered and answered in asked else place))
    return [turns[place] for place in sorted(range(len(turns)), key=keys.__getitem__)]


def _parsed(cell: Any) -> Any:
    """A table's cell may hold JSON as text. What is no JSON is left for the caller to refuse."""
    try:
        return json.loads(cell) if isinstance(cell, str) else _with_numbers(cell)
    except (ValueError, RecursionError):
        return cell


def _with_numbers(value: Any) -> Any:
    """A tool's arguments and schema keep their numbers, and a message's text stays as it was typed."""
    if isinstance(value, dict):
        return {key: item if _is_text(key, item, value) else _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return json.loads(value) if isinstance(value, Numeral) else value


def _is_text(key: str, item: Any, message: dict[str, Any]) -> bool:
    return key in ("content", "value") and isinstance(item, str) and bool(message.keys() & {"role", "from"})
