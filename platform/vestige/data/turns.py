"""A chat's turns in the one form that the engine keeps, whatever tool exported them."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Turn = Mapping[str, Any]
"""`role` and `content`. It may have `tool_calls`, each a `name` with `arguments`, and the flags below."""

TRAINED = "trained"
"""Training predicts this turn."""
REASONING = "reasoning_content"
"""What the assistant thought before it answered."""
OPEN = "open"
"""On a prompt's last turn, of any role: it has only begun, and is to be continued."""
IN_REASONING = "in_reasoning"
"""On an open turn: what has begun is its reasoning."""
TOOLS = "tools"
"""On the first turn: the schemas of the tools that the chat offers."""


def is_trained(turns: Sequence[Turn]) -> bool:
    """A chat with an undesired answer is not."""
    return any(turn.get(TRAINED) for turn in turns)


def as_text(turn: Turn) -> str:
    """With its tool calls spelt out, as for a template that has no place for them."""
    calls = (f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>" for call in turn.get("tool_calls", ()))
    return "\n".join(filter(None, [turn["content"], *calls]))


def in_openai_shape(turns: Sequence[Turn], arguments_as_text: bool = False) -> list[dict[str, Any]]:
    """What templates and servers read. Calls get ids, and each result gets that of the next unanswered call."""
    messages, unanswered = [], list[dict[str, str]]()
    for place, turn in enumerate(turns):
        message = {key: value for key, value in turn.items() if key not in (TRAINED, OPEN, IN_REASONING, TOOLS)}
        if (calls := turn.get("tool_calls")) and "function" not in calls[0]:
            unanswered = [{"tool_call_id": f"c{place:05}{n:03}", "name": call["name"]} for n, call in enumerate(calls)]
            written = [
                call | {"arguments": json.dumps(call["arguments"])} if arguments_as_text else call for call in calls
            ]
            message["tool_calls"] = [
                {"id": ids["tool_call_id"], "type": "function", "function": call}
                for ids, call in zip(unanswered, written, strict=True)
            ]
        elif turn["role"] == "tool" and unanswered:
            message = unanswered.pop(0) | message
        messages.append(message)
    return messages


def in_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A text or turns, with every text changed but the roles."""
    if isinstance(value, dict):
        return {key: item if key == "role" else in_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [in_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def transcript(turns: Sequence[Turn]) -> str:
    return "\n".join(f"{turn['role']}: {as_text(turn)}" for turn in turns)
