"""ms-swift's own ways to write a chat."""

from typing import Any

from vestige.data.turns import TRAINED

CALL, RESULT = "tool_call", "tool_response"
"""Roles."""


def unpaired(messages: list[Any]) -> list[Any]:
    """A `conversation` may list exchanges, each with `human` and `assistant`."""
    found = []
    for message in messages:
        if isinstance(message, dict) and "human" in message and "assistant" in message:
            found += [{"role": role, "content": message[role]} for role in ("human", "assistant")]
        else:
            found.append(message)
    return found


def add_call(turns: list[dict[str, Any]], turn: dict[str, Any]) -> None:
    """Each call is a message of its own, and a part of the assistant's turn that it follows."""
    last = turns[-1] if turns else {}
    if last.get("role") != "assistant" or last.get(TRAINED) != turn.get(TRAINED):
        turns.append(turn)
        return
    calls = [*last.get("tool_calls", ()), *turn["tool_calls"]]
    # The keys keep their order, which a chat's digest depends on.
    turns[-1] = {"role": "assistant", "content": last["content"], "tool_calls": calls} | last | {"tool_calls": calls}
