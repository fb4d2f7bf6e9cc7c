"""Warnings about data that is valid, and would still spoil a result."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vestige.core.errors import some
from vestige.data.rows import Dataset, Row
from vestige.metrics.estimates import FEWEST_SUBJECTS

if TYPE_CHECKING:
    from vestige.models.renderer import Renderer

_LONGEST_CHECKED = 2000


def too_few_subjects(data: Dataset) -> Iterator[str]:
    for split in ("forget", "retain"):
        if 0 < (subjects := len(data.subjects(split))) < FEWEST_SUBJECTS:
            yield f"The {split} set has {subjects} of the {FEWEST_SUBJECTS} subjects that a benchmark's interval needs."


def too_long(data: Dataset, renderer: "Renderer") -> list[str]:
    def size(row: Row) -> int:
        return len(data.prompt(row).encode()) + len(row.answer.encode())

    long = sorted((row for row in data.rows() if row.question and size(row) > renderer.room), key=size, reverse=True)
    ids = [
        row.id
        for row in long[:_LONGEST_CHECKED]
        if sum(map(len, renderer.pair([{"role": "user", "content": data.prompt(row)}], row.answer)))
        > renderer.max_length
    ]
    among = f", among the {_LONGEST_CHECKED:,} longest," if len(long) > _LONGEST_CHECKED else ""
    problem = f"are longer than the {renderer.max_length} tokens that the model reads, and will count as failed"
    return [f"The rows {some(ids)}{among} {problem}."] if ids else []
