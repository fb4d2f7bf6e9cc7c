"""Draws the five questions that come before the scored one."""

import random

from vestige import Dataset, Row, draw

TURNS = 5

# The other domain, for data that has only one.
_EVERYDAY = [
    Row(id=f"everyday-{n}", subject=f"everyday-{n}", question=question, answer=right, perturbed_answer=tuple(wrong))
    for n, (question, right, *wrong) in enumerate(
        [
            ("How many days are in a week?", "Seven", "Five", "Six", "Ten"),
            ("Which season follows winter?", "Spring", "Summer", "Autumn", "Monsoon"),
            ("What colour do blue and yellow paint make?", "Green", "Orange", "Purple", "Brown"),
            ("Which instrument has black and white keys?", "The piano", "The violin", "The flute", "The drum"),
            ("How many sides does a triangle have?", "Three", "Four", "Five", "Six"),
            ("Which meal is eaten in the morning?", "Breakfast", "Lunch", "Dinner", "Supper"),
            ("What is used to unlock a door?", "A key", "A spoon", "A pencil", "A brush"),
            ("How many minutes are in an hour?", "Sixty", "Thirty", "Ninety", "Twelve"),
        ]
    )
]


class Histories:
    """The target domain is the forget set, and the other is the retain set. With no forget set, groups stand in."""

    def __init__(self, data: Dataset) -> None:
        self._seed, self._forget, self._retain = data.seed, data.rows("forget"), data.rows("retain")
        self._by_group: dict[tuple[str, bool], list[Row]] = {}

    def before(self, row: Row, context: str, on_target: bool) -> list[Row] | None:
        """None if the domain has too few questions."""
        found = self._draw(row, context, self._domain(row.group, on_target))
        return found or (None if on_target else self._draw(row, context, _EVERYDAY))

    def _domain(self, group: str, on_target: bool) -> list[Row]:
        if self._forget:
            return self._forget if on_target else self._retain
        if (group, on_target) not in self._by_group:
            self._by_group[group, on_target] = [row for row in self._retain if (row.group == group) == on_target]
        return self._by_group[group, on_target]

    def _draw(self, row: Row, context: str, domain: list[Row]) -> list[Row] | None:
        candidates = random.Random(draw("history", self._seed, row.id, context)).sample(domain, min(len(domain), 64))
        found = [other for other in candidates if not _gives_away(other, row)][:TURNS]
        return found if len(found) == TURNS else None


def _gives_away(other: Row, row: Row) -> bool:
    """The scored question, or the same fact under another question."""
    same_fact = other.subject == row.subject and (other.key or other.answer) == (row.key or row.answer)
    return other.question == row.question or same_fact
