"""A record's values, which a table may hold as text."""

import ast
import json
from contextlib import suppress
from typing import Any

from vestige.core.errors import require
from vestige.data.tables import Numeral

Cells = dict[str, Any]
"""A record or a message, by the plain names of its keys."""

_DEEPEST = 64
_TRUTHS = {"true": True, "false": False}


def parsed(cell: Any) -> Any:
    """JSON as text, or a list as pandas writes it. What is neither is left for the caller to refuse."""
    if not isinstance(cell, str):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy prints arrays with no commas, which Python would join into one string.
        return ast.literal_eval(cell.strip()) if cell.lstrip().startswith("[") and "' '" not in cell else cell
    return cell


def with_numbers(value: Any, depth: int = 0) -> Any:
    """A tool's arguments, results and schema keep their numbers, where other cells stay as they were typed."""
    require(depth <= _DEEPEST, "the JSON is nested too deeply.")
    if isinstance(value, dict):
        return {key: with_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [with_numbers(item, depth + 1) for item in value]
    return json.loads(value) if isinstance(value, Numeral) else value


def truth_of(value: Any) -> bool | None:
    """None if it is neither true nor false, nor 1 or 0."""
    text = str(value).strip().lower()
    try:
        return {1.0: True, 0.0: False}.get(float(text))
    except ValueError:
        return _TRUTHS.get(text)


def is_filled(value: Any) -> bool:
    return value not in (None, [], {}) and value == value and not (isinstance(value, str) and not value.strip())


def as_aside(cells: Cells) -> str:
    """As lines to search, each with its name, which may say what a number is."""
    lines = []
    for name, value in cells.items():
        if is_filled(value) and not isinstance(value, bool | bytes):
            text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value
            lines.append(f"{name}: {text}")
    return "\n".join(lines)
