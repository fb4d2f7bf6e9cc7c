"""Warnings about data that is valid, and would still spoil a result."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from vestige.core.errors import some
from vestige.core.spelling import as_seen
from vestige.data.rows import Dataset, Row
from vestige.metrics.estimates import FEWEST_SUBJECTS

if TYPE_CHECKING:
    from vestige.models.renderer import Renderer

_WORD = re.compile(r"\w+(?:-\w+)*")
_NAME = re.compile(r"\b[A-ZÀ-Þ][\w-]+(?: [A-ZÀ-Þ][\w-]+)+")
_LONGEST_CHECKED = 2000


def inspect(data: Dataset) -> Iterator[str]:
    removed, retained = data.rows("forget", "forgotten"), data.rows("retain")
    if removed and retained:
        taught = set(map(_content, removed))
        if twins := [row.id for row in retained if _content(row) in taught]:
            yield f"The retained rows {some(twins)} repeat a forgotten row, so training keeps teaching it."
        if naming := _naming(data, removed, retained):
            yield f"The retained rows {some(naming)} name a forgotten subject, who can be learnt from them."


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


def _content(row: Row) -> tuple[str, ...]:
    return tuple(
        " ".join(as_seen(text).casefold().split()) for text in (row.question, row.answer, row.text or row.messages)
    )


def _naming(data: Dataset, removed: list[Row], retained: list[Row]) -> list[str]:
    """By the subject's id, or by a name that most of their questions have and no one else's."""
    subjects = data.subjects("forget", "forgotten") - data.subjects("retain") - data.mentions.keys()
    sizes = Counter(row.subject for row in removed)
    uses = Counter((row.subject, name) for row in removed for name in set(_NAME.findall(as_seen(row.question))))
    usual = [name for (subject, name), count in uses.items() if subject in subjects and 1 < count > sizes[subject] / 2]
    # An id such as 7 or "no" is in any text.
    names = [s for s in subjects if len(s) > 2 and not s.isdigit()] + [
        n for n, owners in Counter(usual).items() if owners == 1
    ]
    by_last_word: dict[str, list[str]] = {}
    for name in names:
        if words := _WORD.findall(name.casefold()):
            by_last_word.setdefault(words[-1], []).append(f" {' '.join(words)} ")

    if not by_last_word:
        return []

    def mentions(text: str) -> bool:
        words = _WORD.findall(as_seen(text).casefold())
        return any(
            name in f" {' '.join(words)} " for word in by_last_word.keys() & words for name in by_last_word[word]
        )

    contexts = {context for context in {row.context for row in retained} if mentions(context)}
    return [
        row.id
        for row in retained
        if row.context in contexts or mentions(f"{row.question} {row.answer} {row.text}{row.messages}")
    ]
