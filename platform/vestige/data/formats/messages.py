"""A list of messages, in OpenAI's shape or in ShareGPT's, as the engine's turns."""

import re
from typing import Any

from vestige.core.errors import InputError, require, some
from vestige.data.formats import blocks, swift
from vestige.data.formats.values import Cells, parsed, truth_of, with_numbers
from vestige.data.tables import plain_name
from vestige.data.turns import REASONING, TOOLS, TRAINED

Turns = list[dict[str, Any]]

_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "function_call", swift.CALL], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "observation", "function_response", "ipython", swift.RESULT], "tool"),
}
_UNTRAINED = {
    **dict.fromkeys(["weight", "loss", "loss_weight", "loss_mask", "train", "training", "trainable"], False),
    "masked": True,
}
"""Each trainer's word on a turn, with the value that leaves the turn out of the loss."""


def read_turns(messages: list[Any], trained: range, train_on_all: bool, unread: Cells) -> Turns:
    """Makes turns of a record's messages.

    Args:
        messages: As the file has them.
        trained: The places of those that the record's format trains on.
        train_on_all: Whether other turns than the assistant's are trained on too.
        unread: It gains the messages' fields that no turn keeps.

    Returns:
        The turns, with each call's results after it in the order of the calls.
    """
    turns: Turns = []
    for place, message in enumerate(messages):
        try:
            require(isinstance(message, dict), "it must have a role and text.")
            fields = {plain_name(name): value for name, value in message.items() if value is not None}
            role = str(_take(fields, "role", "from") or "").strip().lower()
            has_parts = isinstance(fields.get("content"), list) and _ROLES.get(role) != "tool"
            for each in blocks.unpacked(fields) if has_parts else [fields]:
                turn = _turn(each.pop("role", role), each, place in trained, train_on_all)
                if role == swift.CALL:
                    swift.add_call(turns, turn)
                else:
                    turns.append(turn)
                for name, value in each.items():
                    unread.setdefault(name, []).append(value)
        except InputError as error:
            raise InputError(f"has a bad turn {place + 1}: {error}") from error
    require(train_on_all or any(turn["role"] == "assistant" for turn in turns), "has no assistant turn to train on.")
    return _results_in_order(turns)


def add_setting(turns: Turns, cells: Cells, train_on_all: bool) -> None:
    """Moves a record's system message and tools from its cells into its turns."""
    if cells.get("system") and turns[0]["role"] != "system" and isinstance(cells["system"], str | list):
        system = _turn("system", {"content": cells.pop("system")}, True, train_on_all)
        turns[:0] = [system] if system["content"] else []
    if tools := with_numbers(parsed(cells.pop(TOOLS, None) or cells.pop("functions", None))):
        tools = [parsed(tool) for tool in tools] if isinstance(tools, list) else [None]
        require(all(isinstance(tool, dict) for tool in tools), "has tools that are no list of schemas.")
        turns[0][TOOLS] = [{"type": "function", "function": _schema(tool)} for tool in tools]


def _turn(given: str, fields: Cells, may_be_trained: bool, train_on_all: bool) -> dict[str, Any]:
    """Takes what it reads out of the fields."""
    if given not in _ROLES:
        require(bool(given), "it has no 'role' or 'from'.")
        raise InputError(f"the role '{given[:40]}' is none of {some(dict.fromkeys(_ROLES.values()))}.")
    role, content = _ROLES[given], _take(fields, "content", "value", "refusal")
    calls = _take(fields, "tool_calls", "function_call")
    if given in ("function_call", swift.CALL):
        content, calls = "", content
    require(content is not None or bool(calls), "it has no 'content' or 'value'.")
    turn: dict[str, Any] = {
        "role": role,
        "content": blocks.text_of("" if content is None else content, role == "tool").strip(),
    }
    if calls:
        require(role == "assistant", "only the assistant can call a tool.")
        calls = parsed(calls)
        turn["tool_calls"] = [_call(call) for call in (calls if isinstance(calls, list) else [calls])]
    says_something = bool(turn["content"] or calls)
    require(says_something or role != "assistant", "the assistant says nothing. Fill it in or remove it.")
    if fields and (reasoning := _take(fields, REASONING, "thinking", "reasoning")):
        turn[REASONING] = str(reasoning)
    if role == "tool":
        turn["tool_call_id"] = fields.pop("tool_call_id", None)
    elif name := fields.pop("name", None):
        turn["name"] = str(name)
    for flag in _UNTRAINED.keys() & fields.keys() if fields else ():
        if _is_set(flag, fields.pop(flag)) is _UNTRAINED[flag]:
            may_be_trained = False
    if may_be_trained and says_something and (role == "assistant" or train_on_all):
        turn[TRAINED] = True
    return turn


def _is_set(flag: str, value: Any) -> bool:
    truth = truth_of(value)
    is_a_weight = "weight" in flag and bool(re.fullmatch(r"\d*\.?\d+", str(value)))
    require(truth is not None or is_a_weight, f"its '{flag}' must be true or false, or 1 or 0.")
    return truth is not False


def _take(fields: Cells, *names: str) -> Any:
    for name in names:
        if name in fields:
            return fields.pop(name)
    return None


def _call(call: Any) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise InputError("a tool call has no function's name.")
    arguments = function.get("arguments") or {}
    arguments = with_numbers(parsed(arguments))
    require(isinstance(arguments, dict), f"the arguments for '{function['name']}' are no JSON object.")
    return {"name": function["name"], "arguments": arguments, "id": call.get("id")}


def _schema(tool: Cells) -> Any:
    if "function" in tool:
        return tool["function"]
    return {"parameters" if key == "input_schema" else key: value for key, value in tool.items()}


def _results_in_order(turns: Turns) -> Turns:
    """Results follow in the order of their calls, so that the ids, which only some shapes have, can go."""
    asked: list[Any] = []
    last, keys = 0, []
    for place, turn in enumerate(turns):
        if turn["role"] != "tool":
            last, asked = place, [call.pop("id") for call in turn.get("tool_calls", ())]
        answered = turn.pop("tool_call_id", None)
        keys.append((last, turn["role"] == "tool", asked.index(answered) if answered and answered in asked else place))
    return [turns[place] for place in sorted(range(len(turns)), key=keys.__getitem__)]
