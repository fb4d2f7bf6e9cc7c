"""The audit's one test: is the real person's score unusual among made-up people's?

A made-up person is any of the names, with any candidate for each fact. Each feature is summed over their facts, and
each sum is ranked among everyone's. A person can stand out by their best rank, or by all their good ranks together (the
truncated product of Zaykin and others, 2002). Their statistic is the rarer of the two, and the real person's p-value is
the share of people whose statistic is as good. That one ranking corrects for all the sums (Westfall and Young, 1993).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vestige.metrics.estimates import Floats

LEAK, DOUBT = 0.01, 0.1
AFTER_RETRAINING = 0.001
"""Chance must not withhold a model that cannot hold the rows."""
PEOPLE = 40_000
_GOOD_RANK = 0.135


class Sum(NamedTuple):
    channel: str
    label: str
    weight: float = 1
    """Its share of the test's level, beside the others'."""


@dataclass(frozen=True)
class Feature:
    sum: Sum
    block: str
    """A made-up person has the same candidate's place in all the features of a block."""
    cells: Floats
    """[names, candidates], with the real ones first. Higher is more telling."""
    is_pooled: bool = True
    """False where a slight oddity of real names would add up over a group, since its people share their strangers."""


@dataclass(frozen=True)
class PValues:
    overall: float
    by_channel: Mapping[str, float]
    """Each is corrected for all the channels, so the overall one is their least."""


Sums = dict[Sum, Floats]
"""[people]. The first is the real person."""


def made_up(features: Sequence[Feature], seed: int, people: int = PEOPLE) -> Sums:
    dice = np.random.default_rng(seed)
    names = dice.integers(max((len(each.cells) for each in features), default=1), size=people)
    places = {block: dice.random(people) for block in sorted({each.block for each in features})}
    for drawn in (names, *places.values()):
        drawn[0] = 0
    return sums_of(features, names, places)


def sums_of(features: Iterable[Feature], names: Any, places: Mapping[str, Floats]) -> Sums:
    """For people with these names, and for each block a place among the candidates, from 0 up to 1."""
    sums: Sums = {}
    for each in features:
        rows, columns = each.cells.shape
        values = each.cells[names % rows, (places[each.block] * columns).astype(int)]
        sums[each.sum] = sums.get(each.sum, 0) + values
    return sums


class Ranking:
    """The made-up people, among whom anyone's sums can be ranked."""

    def __init__(self, sums: Sums) -> None:
        self._sums = sums
        self._sorted = {key: np.sort(_rounded(values)) for key, values in sums.items()}
        ranks = self._ranks(sums)
        self._best, self._together = np.sort(_best(ranks)), np.sort(_together(ranks))
        self._statistics = np.sort(self._rarer(_best(ranks), _together(ranks)))

    def of_the_real(self) -> PValues:
        ranks, by_channel = self._ranks({key: values[:1] for key, values in self._sums.items()}), dict[str, float]()
        for channel in dict.fromkeys(key.channel for key in ranks):
            own = _best({key: rank for key, rank in ranks.items() if key.channel == channel})
            # What all the ranks show together is credited to the channel with the best one.
            together = _together(ranks) if own == _best(ranks) else np.zeros(1)
            by_channel[channel] = float(_share(self._statistics, self._rarer(own, together))[0])
        return PValues(min(by_channel.values(), default=1.0), by_channel)

    def of_others(self, sums: Sums) -> Floats:
        ranks = self._ranks(sums)
        return _share(self._statistics, self._rarer(_best(ranks), _together(ranks)))

    def _ranks(self, sums: Sums) -> Sums:
        """The share of people whose sum is as high."""
        return {
            key: 1 - np.searchsorted(self._sorted[key], _rounded(values)) / len(self._sorted[key])
            for key, values in sums.items()
        }

    def _rarer(self, best: Floats, together: Floats) -> Floats:
        return np.minimum(_share(self._best, best), _share(self._together, together))


def _best(ranks: Sums) -> Floats:
    """Lower is more telling. A rank that everyone reaches says nothing, whatever its weight."""
    weighted = [np.where(rank < 1, rank / key.weight, np.inf) for key, rank in ranks.items()]
    return np.asarray(np.min(weighted or [np.ones(1)], axis=0))


def _together(ranks: Sums) -> Floats:
    """Lower is more telling. It finds a trace that is faint in each of many channels."""
    logs = [np.log(np.clip(rank / _GOOD_RANK, 1e-12, 1)) * key.weight**0.5 for key, rank in ranks.items()]
    return _rounded(np.sum(logs or [np.zeros(1)], axis=0))


def _share(in_order: Floats, values: Floats) -> Floats:
    return np.searchsorted(in_order, values, side="right") / len(in_order)


def for_all(each: Sequence[PValues], pooled: Sums) -> PValues:
    """Is anything left of anyone? Half of the level goes to the first step of Holm's correction, and half to the sums
    over everyone, which find a trace that is faint in each.
    """
    if len(each) == 1:
        return each[0]
    together = Ranking(pooled).of_the_real()
    by_channel = {}
    for channel in dict.fromkeys(channel for own in each for channel in own.by_channel):
        singly = len(each) * min(own.by_channel.get(channel, 1.0) for own in each)
        by_channel[channel] = min(1.0, 2 * singly, 2 * together.by_channel.get(channel, 1.0))
    return PValues(min(by_channel.values(), default=1.0), by_channel)


def _rounded(values: Floats) -> Floats:
    """So that equal sums tie, in whatever order they were added."""
    return values.round(6)
