"""Bounds on (model − floor) / (ceiling − floor), from three scores between 0 and 1 for each fact.

They are Gaffke's (2005): weigh the facts at random, together with one more that is as bad as a fact can be. On hits
and misses they equal the Clopper–Pearson bounds, so they keep their width when there is no hit.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from vestige.metrics.estimates import Floats

TAIL = 0.025
DRAWS = 20_000


class Ratio:
    """NaN is a score that is not known. It is in no value, and in a bound it is whatever is worst."""

    def __init__(
        self, model: Floats, ceiling: Floats, floor: Floats, known_floor: bool = False, draws: int = DRAWS
    ) -> None:
        """With `known_floor`, the floor is a chance level and no model's score."""
        scores = np.stack([model, ceiling, floor], axis=1)
        self.n = int(np.sum(~np.isnan(scores).any(axis=1)))
        floors = (floor.min(), floor.max()) if known_floor else (0.0, 1.0)
        self._extremes = [(m - f, c - f) for m, c, f in product((0.0, 1.0), (0.0, 1.0), floors)]
        low, high = np.nan_to_num(scores, nan=0.0), np.nan_to_num(scores, nan=1.0)
        # Each fact's least and greatest gain, then its least and greatest span.
        ranges = np.stack([a[:, k] - b[:, 2] for k in (0, 1) for a, b in ((low, high), (high, low))], axis=1)
        random = np.random.default_rng(0)
        self._sums = np.concatenate(list(_weighted_sums(ranges, draws, random)))
        self._extra = random.standard_exponential(draws)

    @property
    def is_informative(self) -> bool:
        """Whether the lower bound of ceiling − floor is above 0."""
        spans = self._sums[:, 2] + self._extra * min(span for _, span in self._extremes)
        return bool(np.quantile(spans, TAIL) > 0)

    def bounds(self) -> tuple[float, float]:
        """Each may be infinite."""
        return -self._upper(-1), self._upper(1)

    def _upper(self, sign: int) -> float:
        gains = self._sums[:, 1] if sign > 0 else -self._sums[:, 0]
        worst = np.full(len(gains), -np.inf)
        for (gain, span), spans in product(self._extremes, self._sums[:, 2:].T):
            top, bottom = gains + self._extra * sign * gain, spans + self._extra * span
            with np.errstate(divide="ignore", invalid="ignore"):
                worst = np.maximum(worst, np.where(bottom > 0, top / bottom, np.where(top < 0, -np.inf, np.inf)))
        return float(np.quantile(worst, 1 - TAIL, method="higher"))


def _weighted_sums(rows: Floats, draws: int, random: np.random.Generator) -> Iterator[Floats]:
    """Equal rows share one gamma weight, which is the sum of their exponential ones."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    size = max(1, 2**22 // len(distinct))
    for start in range(0, draws, size):
        yield random.standard_gamma(counts, (min(size, draws - start), len(counts))) @ distinct
