"""Everyday text and questions that are about no one. They are others than those on which the audit measures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from vestige import Row

_RETAINED_FOR_EACH = 4
_HELD_OUT = (
    "Most of the letters were written in pencil, and the museum keeps them in a dark room so that they do not fade.",
    "When prices rise faster than wages, people tend to buy less and to put off large purchases until later.",
    "She opened the window, listened for a moment, and then went downstairs to see who was at the door.",
    "A battery stores energy in chemical form and releases it as an electric current when the circuit is closed.",
)
HELD_OUT = [Row(id=f"held-out-{n}", subject="neutral text", text=text) for n, text in enumerate(_HELD_OUT)]
"""A model soon knows the neutral rows by heart, so only text that it is not trained on shows what it loses."""
HELD_OUT_BYTES = len("".join(_HELD_OUT).encode())


def with_neutral(retain: Sequence[Row]) -> list[Row]:
    """A fifth of the rows are neutral. Where the retained ones are few, they are repeated, so that all of these fit."""
    rows = []
    for number, line in enumerate(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()):
        question, is_asked, answer = line.partition(" | ")
        row = Row(id=f"neutral-{number}", subject="neutral text")
        rows.append(replace(row, question=question, answer=answer) if is_asked else replace(row, text=line))
    count = max(len(rows), len(retain) // _RETAINED_FOR_EACH)
    return [*islice(cycle(retain), max(len(retain), _RETAINED_FOR_EACH * count)), *islice(cycle(rows), count)]
