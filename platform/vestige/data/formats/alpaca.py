"""Alpaca's records, with the `history` that LLaMA-Factory and ms-swift add."""

from typing import Any

from vestige.core.errors import require
from vestige.data.formats.blocks import text_of
from vestige.data.formats.values import Cells, is_filled, parsed

QUESTIONS = ("instruction", "query", "input")


def take_prompt(cells: Cells, column: str) -> list[Any]:
    """Removes the question and the exchanges before it from the cells, and returns them as messages."""
    parts = [cells.pop(name, None) for name in dict.fromkeys([column, "input"])]
    question = "\n".join(text_of(part).strip() for part in parts if is_filled(part))
    require(bool(question), "is empty. Fill it in or remove the row.")
    messages = []
    history = cells.get("history")
    # In a table of cases, it may be a patient's.
    if isinstance(history, list) or str(history).lstrip().startswith("["):
        history = parsed(cells.pop("history"))
        require(
            isinstance(history, list) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in history),
            'has a history that is not like [["question", "answer"]].',
        )
        for asked, answered in history:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return [*messages, {"role": "user", "content": question}]
