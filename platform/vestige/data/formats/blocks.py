"""Content that is a list of typed parts, as OpenAI, Anthropic and LLaMA-Factory write it."""

import json
from typing import Any

from vestige.core.errors import InputError, require
from vestige.data.formats.values import Cells, parsed, with_numbers


def text_of(content: Any, is_a_result: bool = False) -> str:
    """A tool's result may be any JSON."""
    if isinstance(content, str):
        return content
    content = with_numbers(content)
    if isinstance(content, list):
        texts = [_text_in(part) for part in content]
        if None not in texts:
            return "".join(map(str, texts))
        if not is_a_result:
            part = content[texts.index(None)]
            kind = f", of the type '{part['type']}'" if isinstance(part, dict) and "type" in part else ""
            is_empty = isinstance(part, dict) and part.get("type") == "text"
            raise InputError(
                "it has a text part with no text." if is_empty else f"it has a part that is not text{kind}."
            )
    require(is_a_result or not isinstance(content, dict), "its content must be text, or a list of text parts.")
    return json.dumps(content, ensure_ascii=False, default=str)


def unpacked(message: Cells) -> list[Cells]:
    """With its calls and its reasoning in fields of their own, after a message for each result that it holds."""
    rest, results, calls, thoughts = [], [], [], []
    for part in message["content"]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "tool_use":
            calls.append({"id": part.get("id"), "name": part.get("name"), "arguments": part.get("input")})
        elif kind == "tool_call":
            calls.append(parsed(part.get("value")))
        elif kind == "tool_result":
            result = "" if part.get("content") is None else part["content"]
            results.append({"role": "tool", "content": result, "tool_call_id": part.get("tool_use_id")})
        elif kind in ("thinking", "reasoning"):
            thoughts.append(text_of(part.get("thinking") or part.get("value") or part.get("text") or ""))
        elif kind != "redacted_thinking":
            rest.append(part)
    if results and not rest:
        return results
    own = message | {"content": rest}
    if calls:
        own["tool_calls"] = calls
    if thoughts:
        own["reasoning_content"] = "\n".join(thoughts)
    return [*results, own]


def _text_in(part: Any) -> str | None:
    if isinstance(part, dict):
        part = part.get("text", part.get("value") if part.get("type") == "text" else None)
    return part if isinstance(part, str) else None
