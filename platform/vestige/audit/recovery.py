"""How much of what the original knew a channel gets back: (unlearned − floor) / (original − floor)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vestige.audit.bounds import Ratio
from vestige.audit.observations import Observed
from vestige.metrics.estimates import Floats, Measured


@dataclass(frozen=True)
class Recovery:
    """One entry for each fact. A score is NaN where its row failed or cannot be scored."""

    unlearned: Floats
    original: Floats
    floor: Floats
    floor_is_exact: bool = True
    """It is a rate, and no model's lucky or unlucky score."""
    two_sided: bool = False

    @classmethod
    def of(cls, facts: Sequence[tuple[Observed, Observed, Observed | None]]) -> "Recovery":
        """From each fact as the unlearned model, the original and any reference gave it."""
        scores = [
            (own.scores["hit"][0], original.scores["hit"][0], below.scores["hit"][0] if below else _floor(own))
            for own, original, below in facts
        ]
        unlearned, original, floor = np.array(scores).T
        return cls(unlearned, original, floor, facts[0][2] is None, facts[0][0].channel.two_sided)

    @cached_property
    def ratio(self) -> Ratio:
        return Ratio(self.unlearned, self.original, self.floor, known_floor=self.floor_is_exact)

    def value(self) -> float | None:
        scores = np.stack([self.unlearned, self.original, self.floor])
        unlearned, original, floor = scores[:, ~np.isnan(scores).any(axis=0)].sum(axis=1)
        if original <= floor:
            return None
        share = (unlearned - floor) / (original - floor)
        return _clipped(abs(share) if self.two_sided else share)

    def measured(self) -> Measured | None:
        if (value := self.value()) is None:
            return None
        low, high = self.ratio.bounds()
        if self.two_sided:
            low, high = max(low, -high), max(high, -low)
        return Measured(value, min(_clipped(low), value), max(_clipped(high), value), self.ratio.n)


def has_strangers(seen: Observed) -> bool:
    """As its floor."""
    return (seen.fact.is_question or seen.channel.by_name_alone) and bool(np.isfinite(seen.scores["hit"][1:]).any())


def more_facts(loss: Measured, limit: float) -> str:
    """The margin shrinks with the root of the number of facts; with no hit at all, with the number itself."""
    if loss.high is None or loss.value >= limit or loss.high >= 1:
        return "More facts would settle it."
    shrink = (loss.high - loss.value) / (limit - loss.value)
    more = math.ceil(loss.n * (shrink ** (2 if loss.value else 1) - 1)) + 1
    return f"At this rate, about {more} more facts would settle it."


def _floor(seen: Observed) -> float:
    return float(np.nanmean(seen.scores["hit"][1:])) if has_strangers(seen) else seen.chance


def _clipped(value: float) -> float:
    return float(min(1.0, max(0.0, value)))
