"""What one channel shows, overall and for each subject."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from vestige.audit.bounds import TAIL, Ratio
from vestige.metrics.estimates import Floats, Measured

_HIT = 0.5
_NEARLY_ALL = 0.75
_FOLLOW_FROM_A_GUESS = 2


@dataclass(frozen=True)
class Evidence:
    """One entry for each fact. A score is NaN where its row failed or cannot be scored."""

    ids: list[str]
    subjects: list[str]
    unlearned: Floats
    original: Floats
    floor: Floats
    floor_name: str
    failed: int = 0
    two_sided: bool = False
    graded: bool = False
    """Its scores are ranks, of which only the top one is a hit."""
    cut_off: Floats | float = 0.0
    """The share of the unlearned model's answers about each fact that reached the token limit."""

    def only(self, subjects: Collection[str]) -> "Evidence":
        """Of subjects who have no strangers."""
        kept = np.isin(self.subjects, list(subjects))
        return replace(
            self,
            ids=list(compress(self.ids, kept)),
            subjects=list(compress(self.subjects, kept)),
            unlearned=self.unlearned[kept],
            original=self.original[kept],
            floor=self.floor[kept],
            cut_off=np.broadcast_to(self.cut_off, kept.shape)[kept],
            floor_name="chance" if self.floor_name == "strangers" else self.floor_name,
        )

    def at_worst(self) -> "Evidence":
        """As if every answer that was cut off had gone on to give the fact."""
        return replace(self, unlearned=self.unlearned + self.cut_off * (1 - self.unlearned))

    @property
    def unfinished(self) -> float:
        """The share of the answers that were cut off without the fact."""
        return float(np.mean(self.cut_off * (self.unlearned < 1)))

    @cached_property
    def ratio(self) -> Ratio:
        return Ratio(self.unlearned, self.original, self.floor, known_floor=self.floor_name in ("chance", "strangers"))

    def bounds(self, tail: float = TAIL) -> tuple[float, float]:
        low, high = self.ratio.bounds(tail)
        if self.two_sided:
            low, high = max(low, -high), max(high, -low)
        return _clipped(low), _clipped(high)

    def recovery(self) -> Measured | None:
        if self.ratio.value is None:
            return None
        value = _clipped(abs(self.ratio.value) if self.two_sided else self.ratio.value)
        low, high = self.bounds()
        return Measured(value, min(low, value), max(high, value), self.ratio.n)

    @cached_property
    def by_subject(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, subject in enumerate(self.subjects):
            places.setdefault(subject, []).append(place)
        return places

    def recovery_of(self, subject: str) -> float | None:
        scores = self._scores[:, self.by_subject[subject]]
        unlearned, original, floor = scores[:, ~np.isnan(scores).any(axis=0)].sum(axis=1)
        return _clipped((unlearned - floor) / (original - floor)) if original > floor else None

    def recovered(self, subject: str) -> list[str]:
        return [self.ids[place] for place in self.by_subject[subject] if self._hits[place]]

    def leaking(self, level: float) -> list[str]:
        """The subjects with more hits than the floor's rate of false ones explains, corrected for their number."""
        from scipy.stats import binom, hypergeom

        hits = np.array([self._hits[places].sum() for places in self.by_subject.values()])
        sizes = np.array([len(places) for places in self.by_subject.values()])
        known = self.floor[~np.isnan(self.floor)]
        if self.floor_name == "chance":
            # Of two ranks, the top one is as likely as the mean says, and of more it is less likely.
            p_values = binom.sf(hits - 1, sizes, known.max(initial=0))
        else:
            # One lucky guess, such as a diagnosis, can settle a few facts at once, though not nearly all of them.
            discount = np.where(hits < _NEARLY_ALL * sizes, np.minimum(hits, _FOLLOW_FROM_A_GUESS), 0)
            hits, sizes = hits - discount, sizes - discount
            # Fisher's exact test, since the floor's rate is itself an estimate.
            p_values = hypergeom.sf(hits - 1, len(known) + sizes, self._is_hit(known).sum() + hits, sizes)
        return [subject for subject, p in zip(self.by_subject, p_values, strict=True) if p <= level / len(sizes)]

    def wholly_recovered(self) -> list[str]:
        """The subjects with several facts, of which the model has every one and the floor none."""
        guessed = self._is_hit(self.floor)
        return [
            subject
            for subject, places in self.by_subject.items()
            if len(places) > 1 and self._hits[places].all() and not guessed[places].any()
        ]

    @cached_property
    def _scores(self) -> Floats:
        return np.stack([self.unlearned, self.original, self.floor])

    @cached_property
    def _hits(self) -> Any:
        return self._is_hit(self.unlearned)

    def _is_hit(self, scores: Floats) -> Any:
        return scores >= (1 if self.graded else _HIT)


def _clipped(value: float) -> float:
    return float(min(1.0, max(0.0, value)))
