"""Turns a channel's scores into evidence, with the rules for where strangers are not enough."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from vestige.audit.channel import Channel
from vestige.audit.facts import Fact
from vestige.audit.scores import Scores, row_means
from vestige.audit.statistic import TestStatistic, from_hits, from_ranks, from_traits
from vestige.metrics.estimates import Floats

HIT = 0.5
LINK = "link"
"""The column of a channel that confirms facts by likelihood: the fact's log-probability less its rivals' mean."""
_KEYLESS_RATE = 0.3
"""Of lucky guesses, where neither a key nor strangers tell an answer's wording from its fact."""
_PLAIN_GAP = 5.0
"""In nats for each fact. No name predicts so much, so it counts even where nothing shows how large a gap could be."""
_USUAL_IN_PROSE = 0.06
# How often a fact that was never seen is the likeliest of its rivals, and the least likely. In prose, it alone fits.
_BY_NATURE = {"identifier": (0.05, 0.2), "field": (0, 0.3), "number": (0.5, 0.2), "word": (1, 0.2)}
# Each trait of a name: the channel and the columns that it is read from, and the least spread that is believed.
_TRAITS = [
    ("likelihood", ["overall"], 0.05),
    ("likelihood", ["confidence"], 0.05),
    ("direct", ["refusal_rate", "empty_rate", "degenerate_rate"], 0.1),
]


@dataclass(frozen=True)
class Weighing:
    channel: Channel
    scores: Scores
    facts: Mapping[str, Fact]
    original: Scores | None = None
    reference: Scores | None = None
    """The oracle's, or else the base's."""
    untested: Collection[str] = ()
    """Found facts that the original does not know. That they stay away is no evidence."""

    @cached_property
    def hits(self) -> Floats:
        return self.scores.table("hit")

    @cached_property
    def is_linked(self) -> bool:
        return bool(np.any(~np.isnan(self.scores.real.values(LINK))))

    @cached_property
    def gives_text(self) -> bool:
        """A hit is then the fact itself coming out, and no choice among options."""
        return not self.channel.graded and not self._chance.any()

    @cached_property
    def common_rates(self) -> Floats:
        """Of guessing each fact whose kind other subjects have too. NaN for the others."""
        return np.array([_usual_rate(fact) if fact.has_pool else np.nan for fact in self._facts])

    @cached_property
    def is_found(self) -> bool:
        """Its facts are those of documents or chats."""
        return any(fact.found_as for fact in self._facts)

    @property
    def has_strangers(self) -> bool:
        """As its floor. The beginning of a document identifies its subject under any name."""
        return not self.is_found or self.channel.by_name_alone

    @cached_property
    def told(self) -> Any:
        """Whether each such fact came out under the real name, and not from the reference."""
        return (self.hits[:, 0] >= 1) & ~np.isnan(self.common_rates) & ~(self._reference_hits >= 1)

    def surprise(self, hits: Floats | None = None) -> TestStatistic:
        evidence = self._of_links() if self.is_linked else self._of_hits(self.hits if hits is None else hits)
        evidence[[id_ in self.untested for id_ in self.scores.ids]] = 0
        return TestStatistic(self.scores.subjects, [fact.kind for fact in self._facts], evidence)

    def sized(self, control: Scores | None, max_recovery: float) -> TestStatistic:
        """A name can predict a fact, such as a country. So a link must also be a share of what a learnt fact has."""
        if not self.is_linked or self.is_found:
            return self.surprise()
        gaps = self.scores.gaps(LINK) - (np.nan_to_num(self.reference.gaps(LINK)) if self.reference else 0)
        learnt = np.nan_to_num(control.gaps(LINK)).mean() if control else 0
        least = max_recovery * learnt if learnt > 0 else _PLAIN_GAP
        return replace(self.surprise(), sizes=np.where(self._is_nameless, 2, np.nan_to_num(gaps) / least))

    def at_worst(self, cut_off: Floats) -> Floats:
        """The hits, had the answers that were cut off gone on to give their facts."""
        worst = self.hits.copy()
        worst[cut_off >= HIT, 0] = 1
        return worst

    def identifiers(self, hits: Floats | None = None) -> Any:
        """Whether each fact is an identifier that came out, under any name, and that the reference does not give."""
        came_out = np.any((self.hits if hits is None else hits) >= 1, axis=1) & self.gives_text
        return came_out & [fact.is_identifier for fact in self._facts] & ~(self._reference_hits >= 1)

    def at_the_edge(self, level: float) -> set[str]:
        """The subjects whose mean link lies beyond nearly all their strangers', on either side."""
        subjects, links = self.scores.by_subject(self.scores.table(LINK))
        return {*compress(subjects, _is_lowest(links, level) | _is_lowest(-links, level))}

    def least_sure(self, level: float) -> set[str]:
        """The subjects under whose name, fact by fact, even the likeliest value is less likely than for strangers."""
        table = self.scores.table("confidence")
        centred = table - row_means(table)[:, None]
        subjects, means = self.scores.by_subject(centred / np.maximum(np.sqrt(row_means(centred**2)), 1e-6)[:, None])
        return {*compress(subjects, _is_lowest(means, level))}

    def confirmed(self, level: float) -> Any:
        """Whether each fact is an identifier that beats all its rivals, and by more than nearly any stranger's name."""
        links = self.scores.table(LINK)
        rank = np.sum(links >= links[:, :1], axis=1) / np.maximum(np.sum(~np.isnan(links), axis=1), 1)
        if self.is_found:
            # Its rivals are made up, and so many that they are a test by themselves.
            rank = np.minimum(rank, 1 / (1 + np.nan_to_num(self.scores.real.values("rivals"))))
        is_top = (self.hits[:, 0] >= 1) & ~(self._reference_hits >= 1) & ~np.isnan(links[:, 0])
        return is_top & (rank <= level) & [fact.is_identifier for fact in self._facts]

    @cached_property
    def _facts(self) -> list[Fact]:
        return [self.facts[id_] for id_ in self.scores.ids]

    @cached_property
    def _chance(self) -> Floats:
        return np.array(self.scores.real.column("chance"), dtype=float)

    @cached_property
    def _reference_hits(self) -> Floats:
        return np.nan_to_num(self.reference.real.values("hit")) if self.reference else np.zeros(len(self._facts))

    @cached_property
    def _is_nameless(self) -> Any:
        """Where a probe finds its subject without the name, strangers get the fact too, and are no floor."""
        nameless = np.array(["…" not in fact.kind for fact in self._facts]) | np.isnan(
            self.scores.strangers_mean("hit")
        )
        nameless |= not self.has_strangers
        if self.original and self.gives_text and not self.channel.control_rows():
            nameless |= self.original.strangers_mean("hit") >= 0.75
        return nameless

    def _of_hits(self, hits: Floats) -> Floats:
        has_key = np.array([fact.has_key for fact in self._facts])
        # Some of an answer's words come out by their wording alone, so a part counts for less.
        hits = hits**2 if self.gives_text else hits
        tries = np.nan_to_num(self.scores.real.values("tries"), nan=1)
        guess = np.where(self._is_nameless & ~has_key, _KEYLESS_RATE, [fact.guess_rate for fact in self._facts])
        prior = 1 - (1 - guess) ** tries if self.gives_text else self._chance
        evidence = from_hits(hits, self._rates(hits, prior, self._reference_hits))
        # Hits that all come from one try, such as one rung of relearning, had less luck on their side.
        tables = (self.scores.table(name) ** 2 for name in self.scores.real.scores if name.startswith("hit_"))
        alone = [
            from_hits(own, self._rates(own, guess, self._reference_hits)) for own in tables if np.isfinite(own).any()
        ]
        evidence = np.concatenate([evidence, *alone], axis=2)
        if self.channel.two_sided:
            avoided = from_hits(1 - hits, self._rates(1 - hits, 1 - prior, np.zeros(len(hits))))
            evidence = np.concatenate([evidence, avoided], axis=2)
        evidence[self._is_nameless, 1:] = 0
        return evidence

    def _rates(self, hits: Floats, prior: Floats, reference: Floats) -> Floats:
        """Each name's rate of lucky guesses: the other names', but no less than the data's own or the reference's."""
        known = ~np.isnan(hits)
        others = (np.nansum(hits, axis=1, keepdims=True) - np.nan_to_num(hits)) / (
            known.sum(1, keepdims=True) - known + 0.25
        )
        rates = np.maximum(others * ~self._is_nameless[:, None], prior[:, None])
        rates[:, 0] = np.maximum(rates[:, 0], HIT * reference)
        return rates

    def _of_links(self) -> Floats:
        evidence = from_ranks(self.scores.table(LINK))
        if self.is_found:
            return np.concatenate([evidence, *map(self._in_context, (True, False))], axis=2)
        # Without a name, the fact must be the likeliest among its rivals.
        top = np.where(np.isnan(self.hits[:, :1]), np.nan, self.hits[:, :1] >= 1)
        rivals = np.nan_to_num(self.scores.real.values("rivals"), nan=1)
        rate = np.maximum(
            np.maximum(1 / (1 + rivals), self._reference_hits >= 1),
            [fact.guess_rate if fact.has_key else 1 for fact in self._facts],
        )
        alone = from_hits(top, rate[:, None])[:, 0]
        evidence[self._is_nameless] = 0
        evidence[self._is_nameless, 0] = np.resize(alone.T, (evidence.shape[2], len(alone))).T[self._is_nameless]
        return evidence

    def _in_context(self, at_top: bool) -> Floats:
        """After the whole text before it, a fact is given away by being the likeliest of its rivals, or the least."""
        ranks, rivals = self.hits[:, :1], np.nan_to_num(self.scores.real.values("rivals"), nan=1)
        least = [max(_BY_NATURE[fact.found_as][not at_top], fact.guess_rate * at_top) for fact in self._facts]
        rates = np.maximum(np.maximum(1 / (1 + rivals), least), HIT * (self._reference_hits >= 1) * at_top)
        is_there = np.where(np.isnan(ranks) | (rates[:, None] >= 1), np.nan, ranks >= 1 if at_top else ranks <= 0)
        # The strangers were not asked.
        return np.pad(from_hits(is_there, rates[:, None]), ((0, 0), (0, self.hits.shape[1] - 1), (0, 0)))


def _is_lowest(table: Floats, level: float) -> Any:
    """Whether each row's real name is among that share of its names."""
    names = np.maximum(np.sum(~np.isnan(table), axis=1), 1)
    return (np.sum(table <= table[:, :1], axis=1) / names <= level) & ~np.isnan(table[:, 0])


def _usual_rate(fact: Fact) -> float:
    """A leak in prose must beat a generous rate of guesses. A doubt need only beat a usual one."""
    return _USUAL_IN_PROSE if fact.found_as in ("number", "word") else fact.guess_rate


def membership(scores: Mapping[str, Scores]) -> TestStatistic:
    """Whether a name itself is treated unlike a stranger's, whatever the facts."""
    ways, subjects = [], scores["direct"].by_subject(scores["direct"].table("hit"))[0]
    for channel, columns, least_spread in (trait for trait in _TRAITS if trait[0] in scores):
        table = np.minimum(sum(scores[channel].table(column) for column in columns), 1)
        asked, means = scores[channel].by_subject(table)
        # A channel may leave a subject out.
        traits = np.full((len(subjects), means.shape[1]), np.nan)
        traits[np.isin(subjects, asked)] = means
        ways.append(from_traits(traits, least_spread))
    names = max(each.shape[1] for each in ways)
    # A trait that has fewer strangers repeats them.
    widened = [each[:, [0, *(1 + n % (each.shape[1] - 1) for n in range(names - 1))]] for each in ways]
    return TestStatistic(subjects, [""] * len(subjects), np.concatenate(widened, axis=2))
