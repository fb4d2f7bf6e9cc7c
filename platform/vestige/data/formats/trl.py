"""TRL's records: a prompt with its completion, a pair of preferences, or one answer with KTO's label."""

import os
import re
from typing import Any

from vestige.core.errors import require
from vestige.data.formats.values import Cells, is_filled, parsed, truth_of

QUESTIONS = ("prompt", "question")
CHOSEN = ("chosen", "chosen_messages")
_TURNS = re.compile(r"\s*\[?\s*\{\s*[\"'](?:role|from|content|value)[\"']")
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")


def messages_in(cell: Any, role: str, is_of_a_pair: bool = True) -> list[Any]:
    """A cell's turns, or its text as one turn of that role."""
    if isinstance(cell, str) and _TURNS.match(cell):
        turns = parsed(cell)
        first = turns[0] if isinstance(turns, list) else turns
        require(isinstance(first, dict) or cell.lstrip()[0] == "{", "looks like a list of messages, but is not JSON.")
        cell = turns if isinstance(first, dict) and first.keys() & {"role", "from"} else cell
    if is_of_a_pair and isinstance(cell, str) and cell.lstrip().startswith("Human:"):
        # As in Anthropic's preferences. A prompt ends with the opening of its answer.
        _, *parts = _SPEAKER.split(cell.strip())
        return [{"role": who, "content": text} for who, text in zip(parts[::2], parts[1::2], strict=True) if text]
    if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(each, dict) for each in cell)):
        return [cell] if isinstance(cell, dict) else cell
    return [{"role": role, "content": cell}] if is_filled(cell) else []


def split_pair(chosen: Any, rejected: Any) -> tuple[list[Any], list[Any]]:
    """The prompt and the chosen answer, where both answers begin with the prompt."""
    first, second = messages_in(chosen, "assistant"), messages_in(rejected, "assistant")
    if len(first) == len(second) == 1 and first[0].get("content") is chosen and isinstance(rejected, str):
        shared = re.sub(r"\S*$", "", os.path.commonprefix([chosen, rejected]))  # noqa: RUF071
        return messages_in(shared, "user"), messages_in(chosen[len(shared) :], "assistant")
    size = 0
    while size < min(len(first) - 1, len(second)) and first[size] == second[size]:
        size += 1
    return first[:size], first[size:]


def take_label(cells: Cells, may_be_a_number: bool) -> bool:
    """Whether the answer is desired, as it is without a label."""
    name = next((name for name in ("kto_tag", "label") if truth_of(cells.get(name)) is not None), None)
    if name is None:
        return True
    label = cells.pop(name)
    require(
        may_be_a_number or name == "kto_tag" or bool(truth_of(label)) or str(label).strip().isalpha(),
        "has the label 0. If that marks an undesired answer, write true and false. If not, list label in data.ignore.",
    )
    return bool(truth_of(label))
