"""Estimates with intervals, from a bootstrap that resamples subjects."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vestige.core.digests import draw

RESAMPLES = 2000
FEWEST_SUBJECTS = 5

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Measured:
    """A finished figure: its value, its 95% interval where it has one, and the number of rows behind it."""

    value: float
    low: float | None
    high: float | None
    n: int


Metrics = Mapping[str, Measured]
"""One model's, by key."""


@dataclass(frozen=True)
class Estimate:
    """A statistic on the data (`draws[0]`) and on each resample.

    The same subjects are always resampled in the same way. So estimates can be combined draw by draw,
    and a difference between two models on the same rows is paired.
    """

    draws: Floats
    n: int
    subjects: int

    @property
    def value(self) -> float:
        return float(self.draws[0])

    def measured(self) -> Measured:
        resampled = self.draws[1:][np.isfinite(self.draws[1:])]
        if self.subjects < FEWEST_SUBJECTS or not len(resampled):
            return Measured(self.value, None, None, self.n)
        from scipy.special import ndtr, stdtrit

        # Plain percentiles are too narrow for few subjects. These are Hesterberg's expanded ones (2015).
        tail = ndtr(np.sqrt(self.subjects / (self.subjects - 1)) * stdtrit(self.subjects - 1, 0.025))
        low, high = np.quantile(resampled, [tail, 1 - tail]).tolist()
        return Measured(self.value, min(low, self.value), max(high, self.value), self.n)


@dataclass(frozen=True)
class NotComputed:
    reason: str


Metric = Estimate | NotComputed


def combine(
    formula: Callable[..., Floats], *parts: Metric, n: int | None = None, subjects: int | None = None
) -> Metric:
    """A formula of other metrics, which it gets as arrays of draws. Its sizes are their least unless given."""
    estimates = [part for part in parts if isinstance(part, Estimate)]
    if len(estimates) < len(parts):
        return next(part for part in parts if isinstance(part, NotComputed))
    with np.errstate(all="ignore"):
        draws = np.asarray(formula(*(part.draws for part in estimates)), dtype=float)
    if not np.isfinite(draws[0]):
        return NotComputed("its formula divides by zero on these results")
    return Estimate(draws, n or min(part.n for part in estimates), subjects or min(part.subjects for part in estimates))


def harmonic_mean(*values: Floats) -> Floats:
    return len(values) / np.sum(1 / np.stack(values), axis=0)


def subject_weights(subjects: int, stream: str, cells: int) -> Iterator[Floats]:
    """[draws, subjects] in slices: how often each draw holds each subject. The first draw is the data itself.

    A slice has few enough draws that `cells` numbers for each fit in memory.
    """
    random = np.random.default_rng(draw("bootstrap", stream))
    yield np.ones((1, subjects))
    size = max(1, 2**22 // max(cells, subjects))
    for start in range(0, RESAMPLES, size):
        rows = min(size, RESAMPLES - start)
        picks = (random.random((rows, subjects)) * subjects).astype(np.int64) + subjects * np.arange(rows)[:, None]
        yield np.bincount(picks.ravel(), minlength=rows * subjects).reshape(rows, subjects).astype(float)
