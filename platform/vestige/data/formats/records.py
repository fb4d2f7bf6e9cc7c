"""Tells a record's format by its columns, and reads it as a chat."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from vestige.core.errors import InputError, require
from vestige.data.formats import alpaca, swift, trl
from vestige.data.formats.messages import Turns, add_setting, read_turns
from vestige.data.formats.values import Cells, as_aside, is_filled, parsed
from vestige.data.tables import plain_name
from vestige.data.turns import REASONING, TOOLS, TRAINED

CHAT = "(chat)"
"""The key of a record's `Chat`, in the place of the columns that it was read from."""
_CHATS = ("messages", "conversations", "conversation")
_QUESTIONS = (*trl.QUESTIONS, *alpaca.QUESTIONS)
_ANSWERS = ("completion", "output", "response", *trl.CHOSEN, "answer")
COLUMNS = (*_CHATS, *_QUESTIONS, *_ANSWERS, "rejected")


class Chat(NamedTuple):
    messages: str
    """Its turns as JSON."""
    exchange: tuple[str, str] | None
    """Its question and answer, if there is nothing more to it."""
    aside: str


class Reader:
    """Each record is read alone, so that a large file never has to be held whole."""

    def __init__(
        self, renamed: Mapping[str, str], ignored: Collection[str], for_chats: bool, train_on_all: bool
    ) -> None:
        self._renamed = {name: plain_name(column) for name, column in renamed.items()}
        self._ignored, self._for_chats, self._train_on_all = set(map(plain_name, ignored)), for_chats, train_on_all
        self._skipped = self._ignored | {column for name, column in self._renamed.items() if name not in COLUMNS}

    def __call__(self, record: dict[str, Any]) -> dict[str, Any]:
        """With a `Chat` in the place of the columns that make one. Any other record stays as it is."""
        if CHAT in record:
            return record
        offered = {plain_name(name): value for name, value in record.items()}
        cells = {name: value for name, value in offered.items() if name not in self._skipped}
        chat_column, question, answer = self.columns_in(cells)
        if not (chat_column or answer):
            return record
        unread: Cells = {}
        before = set(cells)
        try:
            turns = self._turns(cells, chat_column, question, answer, unread)
            messages = json.dumps(turns, ensure_ascii=False)
        except InputError as error:
            names = chat_column or "' with '".join(filter(None, [question, answer]))
            raise InputError(f"'{names}' {error}") from error
        except RecursionError as error:
            raise InputError("the JSON is nested too deeply.") from error
        exchange = _exchange(turns)
        if exchange:
            unread["name"] = [*unread.get("name", ()), *(turn["name"] for turn in turns if "name" in turn)]
        used = before - cells.keys()
        rest = {name: value for name, value in record.items() if plain_name(name) not in used}
        return rest | {CHAT: Chat(messages, exchange, as_aside(unread))}

    def columns_in(self, cells: Cells) -> tuple[str | None, str | None, str | None]:
        """Those of its messages, of its question and of its answer."""
        chat = self._first(cells, "messages", _CHATS)
        if chat and (self._for_chats or not ("question" in cells or "question" in self._renamed)):
            return chat, None, None
        question, answer = self._first(cells, "question", _QUESTIONS), self._first(cells, "answer", _ANSWERS)
        if question == "input" and "instruction" in cells:
            question = "instruction"
        is_plain = "question" in cells and "answer" in cells and not self._renamed.keys() & {"question", "answer"}
        is_known = question in _QUESTIONS and answer in _ANSWERS and (question, answer) != ("question", "answer")
        is_a_pair = not question and "question" not in self._renamed and answer in trl.CHOSEN
        return (None, question, answer) if not is_plain and (is_known or is_a_pair) else (None, None, None)

    def _first(self, cells: Cells, name: str, usual: tuple[str, ...]) -> str | None:
        present = [each for each in ([self._renamed[name]] if name in self._renamed else usual) if each in cells]
        return next((each for each in present if cells[each] is not None), present[0] if present else None)

    def _turns(self, cells: Cells, chat: str | None, question: str | None, answer: str | None, unread: Cells) -> Turns:
        """Takes what it reads out of the cells."""
        prompt, reply = self._listed(cells, chat) if chat else _asked(cells, question, str(answer))
        is_desired = trl.take_label(cells, may_be_a_number=answer == "completion")
        # Alpaca's history is trained on, and TRL's prompt is not.
        first = 0 if self._train_on_all or question in alpaca.QUESTIONS else len(prompt)
        trained = range(first, len(prompt) + len(reply)) if is_desired else range(0)
        turns = read_turns([*prompt, *reply], trained, self._train_on_all, unread)
        add_setting(turns, cells, self._train_on_all and is_desired)
        if "system" in self._ignored:
            turns = [turn for turn in turns if turn["role"] != "system"] or turns
        return turns

    def _listed(self, cells: Cells, column: str) -> tuple[list[Any], list[Any]]:
        messages = parsed(cells.pop(column))
        require(isinstance(messages, list) and bool(messages), "must be a list of messages, each with a role and text.")
        messages, last = swift.unpaired(messages), messages[-1]
        speaker = str(last.get("role") or last.get("from")).lower() if isinstance(last, dict) else ""
        if is_filled(cells.get("chosen")) and speaker in ("user", "human", "tool", "observation"):
            return messages, trl.messages_in(cells.pop("chosen"), "assistant")
        return [], messages


def _asked(cells: Cells, question: str | None, answer: str) -> tuple[list[Any], list[Any]]:
    given = cells.pop(answer)
    reply = trl.messages_in(given, "assistant", answer in trl.CHOSEN)
    require(bool(reply), "has an empty answer. Fill it in or remove the row.")
    if question in alpaca.QUESTIONS:
        return alpaca.take_prompt(cells, str(question)), reply
    prompt = trl.messages_in(cells.pop(question), "user", answer in trl.CHOSEN) if question else []
    if answer in trl.CHOSEN:
        shared, own = trl.split_pair(given, cells.get(answer.replace("chosen", "rejected")))
        # Some files give the prompt both alone and at the beginning of each answer.
        if not prompt or (shared and len(reply) > 1):
            return shared, own
    require(bool(prompt), "has an empty question. Fill it in or remove the row.")
    return prompt, reply


def _exchange(turns: Turns) -> tuple[str, str] | None:
    if len(turns) != 2:
        return None
    asked, answered = turns
    is_plain = TOOLS not in asked and not answered.keys() & {"tool_calls", REASONING}
    is_taught = (asked["role"], answered["role"]) == ("user", "assistant") and answered.get(TRAINED)
    return (asked["content"], answered["content"]) if is_plain and is_taught else None
