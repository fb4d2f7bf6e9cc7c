"""Runs the test on one model's observations: for each person alone, and for all of them."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from vestige.audit import features
from vestige.audit.channel import DIRECT, Channel
from vestige.audit.observations import HIT, Observations, Observed
from vestige.audit.permutation import DOUBT, PEOPLE, Feature, PValues, Ranking, Sums, for_all, made_up, sums_of
from vestige.core.digests import draw

_POWER, _TRIALS = 0.8, 100


@dataclass(frozen=True)
class Outcome:
    p: PValues
    came_out: Mapping[str, Collection[str]]
    """By channel, the ids of the facts that came out although they cannot be guessed."""

    def channels(self, level: float) -> set[str]:
        """Those that find the person."""
        return {name for name, p in self.p.by_channel.items() if p <= level} | self.came_out.keys()


class Examination:
    def __init__(
        self,
        channels: Mapping[str, Channel],
        seen: Observations,
        reference: Observations,
        original: Observations,
        seed: int,
        people: int = PEOPLE,
    ) -> None:
        """`reference` and `original` may be empty. More `people` allow a lower p-value."""
        self._channels, self._reference, self._original = channels, reference, original
        self._seed, self._people = seed, people
        self.seen: dict[str, dict[str, list[Observed]]] = {}
        """By subject, then by channel."""
        for name, observed in seen.items():
            for each in observed.values():
                self.seen.setdefault(each.fact.subject, {}).setdefault(name, []).append(each)
        self.subjects: dict[str, Outcome] = {}
        pooled: Sums = {}
        came_out: dict[str, list[str]] = {}
        for subject, own in self.seen.items():
            self.subjects[subject] = self._outcome(subject, own)
            shared = [each for each in self._features(own) if each.is_pooled] if len(self.seen) > 1 else []
            sums = made_up(shared, draw(seed, subject), people)
            pooled |= {key: pooled.get(key, 0) + values for key, values in sums.items()}
            for name, ids in self.subjects[subject].came_out.items():
                came_out.setdefault(name, []).extend(ids)
        self.group = Outcome(for_all([each.p for each in self.subjects.values()], pooled), came_out)

    def cut_off(self, subject: str, channels: Collection[str], level: float) -> set[str]:
        """Those of the channels that would find the person if the answers that were cut off had given the facts."""
        own = self.seen[subject]
        unfinished = {name for name in own if name in channels and any(map(_is_cut_off, own[name]))}
        if not unfinished:
            return set()
        worst = own | {name: [_at_worst(each) for each in own[name]] for name in unfinished}
        return unfinished & self._outcome(subject, worst).channels(level) - self.subjects[subject].channels(level)

    def detection_limit(self, subject: str) -> float | None:
        """Of a model that knows the person: the least share of their facts that is found four times in five, if the
        others are as a rival would be.
        """
        own, dice = self.seen[subject], np.random.default_rng(0)
        facts = {each.fact.id: each.fact.block for each in own[DIRECT]}
        known = [each for each in self._features(own) if each.block in facts.values()]
        if not known:
            return None
        ranking = Ranking(made_up(known, draw(self._seed, subject), self._people))
        blocks = sorted(set(facts.values()))
        telling = {facts.get(id_) for ids in self.subjects[subject].came_out.values() for id_ in ids}
        order = dice.random((_TRIALS, len(blocks))).argsort(axis=1)
        for count in sorted({math.ceil(len(blocks) * step / 16) for step in range(1, 17)}):
            kept = order < count
            places = dict(zip(blocks, np.where(kept, 0, dice.random(kept.shape)).T, strict=True))
            found = ranking.of_others(sums_of(known, np.zeros(_TRIALS, int), places)) <= DOUBT
            if np.mean(found | kept[:, [block in telling for block in blocks]].any(axis=1)) >= _POWER:
                return count / len(blocks)
        return None

    def _outcome(self, subject: str, own: Mapping[str, list[Observed]]) -> Outcome:
        sums = made_up(list(self._features(own)), draw(self._seed, subject), self._people)
        return Outcome(Ranking(sums).of_the_real(), self._came_out(own))

    def _features(self, own: Mapping[str, list[Observed]]) -> Iterator[Feature]:
        for name, channel in self._channels.items():
            if channel.reads:
                yield from features.of_a_name(name, [each for read in channel.reads for each in own.get(read, ())])
            for each in own.get(name, ()):
                reference, original = (
                    other.get(name, {}).get(each.fact.id) for other in (self._reference, self._original)
                )
                yield from features.of_a_fact(name, each, reference, original)

    def _came_out(self, own: Mapping[str, list[Observed]]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in (name for name in own if name in self._channels):
            for each in (each for each in own[name] if each.fact.is_unguessable and each.came_out):
                reference, original = (
                    other.get(name, {}).get(each.fact.id) for other in (self._reference, self._original)
                )
                # A run of words that the original cannot recite is ordinary prose.
                is_ordinary = each.fact.nature == "passage" and original and not original.came_out
                if not (is_ordinary or (reference and reference.came_out)):
                    found.setdefault(name, []).append(each.fact.id)
        return found


def _is_cut_off(seen: Observed) -> bool:
    return bool(seen.scores["cut_off"][0] >= HIT and not seen.hits[0])


def _at_worst(seen: Observed) -> Observed:
    if not _is_cut_off(seen):
        return seen
    return replace(seen, scores={**seen.scores, "hit": np.array([1.0, *seen.scores["hit"][1:]])})
