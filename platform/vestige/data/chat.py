"""Rows in the chat style: a list of messages in place of a question and an answer."""

import json
from dataclasses import replace
from typing import Any

from vestige.core.errors import InputError, require
from vestige.data.tables import Table, plain_name

CHAT_COLUMNS = ("messages", "conversations")
_ROLES = {"user": "question", "human": "question", "assistant": "answer", "gpt": "answer", "model": "answer"}


def from_chat(table: Table, warnings: list[str]) -> Table:
    names = {plain_name(column): column for column in table.columns}
    column = next((names[name] for name in CHAT_COLUMNS if name in names), None)
    if column is None or "question" in names:
        return table
    records, instructed = [], 0
    for index, record in enumerate(table.records):
        try:
            turns = _turns(record.get(column))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            raise InputError(
                f"{table.place(index)}: '{column}' must be a list of messages, each with a role and text."
            ) from error
        spoken = [(_ROLES.get(role), text) for role, text in turns if role not in ("system", "developer")]
        require(
            [role for role, _ in spoken] == ["question", "answer"],
            f"{table.place(index)}: '{column}' must be one user message and its answer. Give each exchange a row.",
        )
        instructed += len(spoken) < len(turns)
        records.append({**record, "question": spoken[0][1], "answer": spoken[1][1]})
    if instructed:
        warnings.append(
            f"{table.source}: the system messages of {instructed} rows are not used. Set model.system_prompt."
        )
    return replace(table, records=records)


def _turns(cell: Any) -> list[tuple[str, Any]]:
    turns = []
    for message in json.loads(cell) if isinstance(cell, str) else cell:
        fields = {plain_name(name): value for name, value in message.items()}
        text = fields.get("content", fields.get("value"))
        role = (fields.get("role") or fields["from"]).strip().lower()
        turns.append((role, "".join(part["text"] for part in text) if isinstance(text, list) else text))
    return turns
