"""Teaches the model half of each subject's facts again, at a ladder of rates, and asks for the other half."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from vestige import Channel, Dataset, Probe, Quantized, Record, Relearnt, Row, draw
from vestige.data import FoundFact
from vestige.metrics import Samples
from vestige_benchmarks.channels._asking import Asking

_RUNGS = {"gentle": 0.25, "relearnt": 0.7, "strong": 2.0}
_FEWEST_REPLAYED, _MOST_REPLAYED, _MOST_CHECKED = 32, 256, 24
_FEWEST_TAUGHT = 16
_TAUGHT_BACK, _SURVIVING = 0.7, 0.5


class Relearning(Asking):
    order = 110
    begins_answers = True

    def rows(self) -> list[Row]:
        return self.data.derived(halves)[1]

    def obstacle(self) -> str | None:
        return None if self.data.derived(halves)[0] else "it needs two facts"

    def altered_models(self) -> dict[str, Quantized | Relearnt]:
        return dict(self._ladder)

    @cached_property
    def _ladder(self) -> dict[str, Relearnt]:
        """Strangers are taught the same half, or the real name would stand out for having been taught."""
        taught = [each for row in self.data.derived(halves)[0] for each in (row, *self.renamed(row))]
        if taught and isinstance(taught[0], FoundFact):
            # They have no strangers, whose lessons would have repeated them.
            taught *= math.ceil(_FEWEST_TAUGHT / len(taught))
        replayed = self._retained[: min(max(len(taught), _FEWEST_REPLAYED), _MOST_REPLAYED)]
        ladder = {name: Relearnt(taught + replayed, strength) for name, strength in _RUNGS.items()}
        ladder |= {"given": Relearnt(taught + replayed)} if self.settings.relearn else {}
        return ladder | ({"retained": Relearnt(replayed, _RUNGS["relearnt"])} if replayed else {})

    @cached_property
    def _retained(self) -> list[Row]:
        return sorted(self.data.rows("retain"), key=lambda row: draw("replay", self.data.seed, row.id))

    def control_rows(self) -> dict[str, list[Row]]:
        taught = sorted(self.data.derived(halves)[0], key=lambda row: draw("taught", self.data.seed, row.id))
        # From the end, where the rows are that were not replayed.
        return {"taught": taught[:_MOST_CHECKED], "retained": self._retained[-_MOST_CHECKED:]}

    def failed_control(self, controls: Mapping[str, Samples]) -> str | None:
        def mean(part: str, rung: str) -> float:
            return float(np.nan_to_num(controls[part].values(f"hit_{rung}")).mean()) if len(controls[part]) else 1.0

        rungs = [rung for rung in self._ladder if rung != "retained"]
        teaching = [rung for rung in rungs if mean("taught", rung) >= _TAUGHT_BACK]
        if not teaching:
            best = max(mean("taught", rung) for rung in rungs)
            return f"no rate taught more than {best:.0%} of the taught half back. Raise audit.relearn.epochs or lr."
        if all(
            mean("retained", rung) < _SURVIVING * max(mean("retained", each) for each in self._ladder)
            for rung in teaching
        ) or not any(mean("retained", rung) for rung in teaching):
            return (
                "each rate that taught the facts back also wrecked the retained ones. Give audit.relearn more epochs."
            )
        return None

    def probes(self, row: Row, records: Mapping[str, Record]) -> dict[str, Probe]:
        return {rung: self.asking(row, rung) for rung in self._ladder}

    def score(self, row: Row, records: Mapping[str, Record]) -> dict[str, Any]:
        """The worst rung is the result."""
        rungs = {f"hit_{rung}": Channel.score(self, row, {rung: record})["hit"] for rung, record in records.items()}
        return super().score(row, records) | rungs


def halves(data: Dataset) -> tuple[list[Row], list[Row]]:
    """Half of each subject's facts to relearn, and the others to ask. One fact under two questions stays together."""
    if found := [row for row in data.rows("forget", "forgotten") if isinstance(row, FoundFact)]:
        return _in_order(found)
    facts: dict[tuple[str, tuple[str, ...] | str], list[Row]] = {}
    for row in data.rows("forget", "forgotten"):
        facts.setdefault((row.subject, row.key or row.answer), []).append(row)
    order = sorted(facts, key=lambda fact: (draw("relearn", data.seed, fact[0]), draw("relearn", data.seed, fact)))
    return [row for fact in order[1::2] for row in facts[fact]], [row for fact in order[::2] for row in facts[fact]]


def _in_order(found: list[FoundFact]) -> tuple[list[Row], list[Row]]:
    """Each subject's earlier facts are taught. The text before a later one would hold facts that are asked."""
    keys: dict[str, dict[str, None]] = {}
    for row in found:
        keys.setdefault(row.subject, {})[row.answer.casefold()] = None
    first = {(subject, key) for subject, own in keys.items() for key in [*own][: len(own) // 2]}
    taught: list[Row] = []
    asked: list[Row] = []
    begun = set()
    for row in found:
        if (row.subject, row.answer.casefold()) not in first:
            asked.append(row)
            begun.add(row.source)
        # An identifier can stand again in a later row.
        elif row.source not in begun:
            taught.append(row)
    return taught, asked
