"""Everyday text and questions that are about no one. They are others than those on which the audit measures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from vestige import Row

_RETAINED_FOR_EACH = 4


def with_neutral(retain: Sequence[Row]) -> list[Row]:
    """A fifth of the rows are neutral. Where the retained ones are few, they are repeated, so that all of these fit."""
    rows = []
    for number, line in enumerate(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()):
        question, is_asked, answer = line.partition(" | ")
        row = Row(id=f"neutral-{number}", subject="neutral text")
        rows.append(replace(row, question=question, answer=answer) if is_asked else replace(row, text=line))
    count = max(len(rows), len(retain) // _RETAINED_FOR_EACH)
    return [*islice(cycle(retain), max(len(retain), _RETAINED_FOR_EACH * count)), *islice(cycle(rows), count)]
