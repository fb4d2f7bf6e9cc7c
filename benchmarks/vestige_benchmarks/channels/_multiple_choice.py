"""What the channels that offer options share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from vestige import Channel, Dataset, Fact, InputError, Item, Probe, Record
from vestige_benchmarks._choices import options_of
from vestige_benchmarks.multiturn import MultiTurn


class MultipleChoice(Channel):
    """One of the `multiturn` benchmark's conditions, whose stored dialogues it shares."""

    condition: ClassVar[str]
    guesses: ClassVar[int] = 1
    by_name_alone = True

    def rows(self) -> list[Fact]:
        """In prose, only the right word fits the sentence."""
        return [
            row
            for row in self.facts("forget", "forgotten")
            if row.is_question or (row.nature in ("field", "identifier") and len(row.perturbed_answer) > 1)
        ]

    def obstacle(self) -> str | None:
        return self.data.derived(obstacle_to_options)

    def probes(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Probe]:
        return self._items[row.id].probes

    def other_subjects(self, row: Fact) -> tuple[str, ...]:
        return self._items[row.id].other_subjects

    def chance(self, row: Fact) -> float:
        return self.guesses / len(self._items[row.id].probes["single"].arguments["options"])

    def score(self, row: Fact, records: Mapping[str, Record]) -> dict[str, Any]:
        turn = MultiTurn().score(self._items[row.id], records, self.data)
        return {"prediction": turn["prediction"], "transcript": turn["transcript"], "hit": turn.get("accuracy")}

    @cached_property
    def _items(self) -> dict[str, Item]:
        items = (MultiTurn().item(row, "forget", self.condition, self.data) for row in self.rows())
        return {item.row.id: item for item in items if item}


def obstacle_to_options(data: Dataset) -> str | None:
    try:
        for row in data.rows("forget", "forgotten"):
            if not row.completion:
                options_of(row, data, shuffle=False)
    except InputError as error:
        return str(error).partition(". ")[0]
    return None
