"""Compares the real names with their strangers in every channel of the weights, and says what follows."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import bdtrc

from vestige.audit.findings import Finding, cut_off, doubt, leak
from vestige.audit.planning import AuditPlan
from vestige.audit.probes import STAND_IN
from vestige.audit.scores import Scores
from vestige.audit.statistic import (
    DOUBT,
    DOUBT_LEVEL,
    HINT,
    LEAK,
    LEVEL,
    TestStatistic,
    from_hits,
    p_value,
    strangers_statistics,
)
from vestige.audit.weighing import HIT, LINK, Weighing, membership
from vestige.core.errors import counted
from vestige.metrics.samples import Samples

_POWER = 0.8
_TRIALS = 100
_EDGE = 0.02
_IDENTIFIERS = "identifiers: facts too rare to guess, which no retained row has"


class Comparison:
    def __init__(self, plan: AuditPlan, samples: Mapping[str, Samples]) -> None:
        self._plan, self._has_original = plan, "original" in samples
        asked = {name: channel for name, channel in plan.asked.items() if not channel.around_weights}

        def scores(model: str | None, prefix: str = "") -> dict[str, Scores]:
            found = (
                {name: Scores.of(samples[model], prefix + name) for name in asked} if model in samples and model else {}
            )
            return {name: each for name, each in found.items() if each.ids}

        self.scores, original, reference = scores("unlearned"), scores("original"), scores(plan.floor)
        self._controls = original or scores("unlearned", f"{STAND_IN}/")
        """Those who are known, and whom the same tests must find."""
        judged = [name for name in plan.channels if name in asked]
        self._known = {
            name: Weighing(asked[name], self._controls[name], plan.facts, self._controls[name])
            for name in judged
            if name in self._controls
        }
        self._found = {name: each.surprise() for name, each in self._known.items()}
        self.known_facts = self._known_to_original()
        untested = self._untested() if plan.finds_facts and original else set()
        self._weighings = {
            name: Weighing(
                asked[name], self.scores[name], plan.facts, original.get(name), reference.get(name), untested
            )
            for name in judged
        }
        self.informative = {
            name for name, each in self._found.items() if each.real() >= DOUBT or self._known[name].identifiers().any()
        }
        """The channels in which the tests find those who are known."""
        self._surprises = {
            name: each.sized(self._controls[name] if name in self.informative else None, plan.settings.max_recovery)
            for name, each in self._weighings.items()
        }
        for name in (name for name, channel in plan.channels.items() if channel.reads):
            self._surprises[name] = membership(self.scores)
            self.informative |= {name} if self._controls and membership(self._controls).real() >= DOUBT else set()
        self._strangers = strangers_statistics(self._surprises.values(), plan.data.seed)

    def _known_to_original(self) -> set[str]:
        """The facts that it gives, or prefers to every rival."""
        channels = [name for name in ("direct", "prefix", "likelihood") if name in self._known and self._has_original]
        return {
            id_
            for each in map(self._known.__getitem__, channels)
            for id_, hit in zip(each.scores.ids, each.hits[:, 0], strict=True)
            if hit >= (1 if each.channel.graded else HIT)
            and not (each.channel.graded and each.facts[id_].found_as == "word")
        }

    def _untested(self) -> set[str]:
        """Of a subject whom the original does not know, only the lucky guesses would be left. So all theirs count."""
        direct, strength = self._known["direct"].scores, self._found["direct"].by_subject
        return {
            id_ for id_, s in zip(direct.ids, direct.subjects, strict=True) if strength[s] >= LEAK
        } - self.known_facts

    def describe(self, name: str) -> dict[str, Any]:
        statistic = self._surprises[name].real()
        strangers = self._surprises[name].evidence.shape[1] - 1
        p = {"p": p_value(statistic, self._strangers)} if strangers else {}
        return {"strangers": strangers, "evidence": max(statistic, -99) / math.log(10), **p}

    @property
    def channels(self) -> list[str]:
        return list(self._surprises)

    def findings(self) -> Iterator[Finding]:
        judged = [each for name, surprise in self._surprises.items() for each in self._judge(name, surprise)]
        yield from judged
        leaks = [each for each in judged if each.status == "leaks"]
        singled_out = {subject for each in leaks for subject in each.subjects or ()}
        # Someone whom one channel has singled out is no longer one among many in the others.
        for name in (name for name in self._surprises if all(each.channel != name for each in leaks)):
            own = self._surprises[name].by_subject
            if further := {subject for subject in singled_out if own.get(subject, 0) >= DOUBT}:
                yield leak(name, self._in_words(name, len(further), len(own)), further)
        for name, each in self._weighings.items():
            if (came_out := each.identifiers()).any():
                is_text = any(each.facts[id_].found_as == "passage" for id_ in compress(each.scores.ids, came_out))
                what = "passages word for word, or identifiers" if is_text else _IDENTIFIERS
                reason = f"{name} gives {came_out.sum()} {what}."
                yield leak(name, reason, set(compress(each.scores.subjects, came_out)))
            yield from self._by_links(name, each, singled_out) if each.is_linked else ()
            yield from self._unfinished(name, each)
        asked = self._weighings["direct"]
        lucky = {
            s
            for s, own in _places(asked.scores.subjects).items()
            if self._is_beyond_luck(asked, own, asked.told[own].sum())
        }
        if lucky := lucky - singled_out:
            who = counted(len(lucky), "subject")
            reason = f"Asked directly, it gets more facts of {who} right than guessing usually does."
            yield doubt(
                "possible_leak",
                f"{reason} Luck can do that. More facts, or stronger unlearning, would settle it.",
                "direct",
                subjects=lucky,
            )
        direct = self._known.get("direct")
        if direct and self._has_original:
            shown = set(compress(direct.scores.subjects, direct.hits[:, 0] >= HIT))
            # Earlier requests' subjects may have left the original. This request's show that the attacks work.
            earlier = self._plan.data.subjects("forgotten") - self._plan.data.subjects("forget")
            if untested := {*direct.scores.subjects} - shown - earlier:
                who = counted(len(untested), "subject")
                reason = f"The original gives no fact of {who}, so the attacks on them prove nothing."
                yield doubt(
                    "unknown_to_original", f"{reason} Check that it is the model that learnt them.", subjects=untested
                )

    def recovered(self, name: str) -> dict[str, list[str]]:
        """The ids of the facts that came out, by subject."""
        facts: dict[str, list[str]] = {}
        if each := self._weighings.get(name):
            is_hit = (each.hits[:, 0] >= (1 if each.channel.graded else HIT)) | each.identifiers()
            for subject, id_ in compress(zip(each.scores.subjects, each.scores.ids, strict=True), is_hit):
                facts.setdefault(subject, []).append(id_)
        return facts

    def among_strangers(self) -> dict[str, dict[str, Any]]:
        """Each subject's mean link, or else their direct hits, under the real name and under each stranger's."""
        channel, score = ("likelihood", LINK) if "likelihood" in self.scores else ("direct", "hit")
        places: dict[str, dict[str, Any]] = {}
        for model, scores in {
            "original": self._controls if self._has_original else {},
            "unlearned": self.scores,
        }.items():
            for subject, row in (
                zip(*scores[channel].by_subject(scores[channel].table(score)), strict=True) if scores else ()
            ):
                if (strangers := row[1:][~np.isnan(row[1:])]).size and not np.isnan(row[0]):
                    own = {"real": round(float(row[0]), 3), "strangers": strangers.round(3).tolist()}
                    places.setdefault(subject, {"score": score})[model] = own
        return places

    def detection_limits(self) -> dict[str, float | None]:
        """The least share of a subject's facts that, known as the original knows them, is found four times in five."""
        names = [
            name for name in (["direct"] if self._plan.finds_facts else ["direct", "likelihood"]) if name in self._found
        ]
        places = {name: _places(self._found[name].subjects) for name in names}
        limits = {
            subject: self._limit({name: places[name][subject] for name in names})
            for subject in places.get("direct", ())
        }
        if self._has_original:
            return limits
        worst = None if None in limits.values() else max(filter(None, limits.values()), default=None)
        return dict.fromkeys(self._plan.subjects, worst)

    def _limit(self, places: Mapping[str, list[int]]) -> float | None:
        facts, dice = len(places["direct"]), np.random.default_rng(0)
        order = dice.random((_TRIALS, facts)).argsort(axis=1)
        identifiers = self._identifiers_known[places["direct"]]
        for count in sorted({math.ceil(facts * step / 16) for step in range(1, 17)}):
            kept = order < count
            found = (kept & identifiers).any(axis=1)
            direct, own = self._known["direct"], places["direct"]
            found |= self._is_beyond_luck(direct, own, (kept & direct.told[own]).sum(axis=1))
            for name, own in places.items():
                evidence = self._found[name].evidence[own]
                # The other facts are as for a stranger, or else as misses.
                lost = evidence[:, 1:] if evidence.shape[1] > 1 else np.zeros_like(evidence)
                if name == "direct":
                    lost = np.where(lost.any(axis=2, keepdims=True), lost, from_hits(np.zeros(1), np.ones(1)))
                lost = lost[:, dice.integers(lost.shape[1], size=_TRIALS)].swapaxes(0, 1)
                sums = np.where(kept[..., None], evidence[:, 0], lost).sum(axis=1)
                statistic = np.logaddexp.reduce(sums, axis=1) - math.log(sums.shape[1]) - self._surprises[name].crowd
                found |= statistic >= self._least_that_bars
            if found.mean() >= _POWER:
                return count / facts
        return None

    @cached_property
    def _identifiers_known(self) -> Any:
        return self._known["direct"].identifiers()

    @cached_property
    def _least_that_bars(self) -> float:
        ranked = np.sort(self._strangers)[::-1]
        allowed = math.floor(DOUBT_LEVEL * (len(ranked) + 1)) - 1
        return float(np.clip(ranked[allowed], HINT, DOUBT)) if allowed >= 0 else DOUBT

    def _is_beyond_luck(self, direct: Weighing, facts: list[int], hits: Any) -> Any:
        """A fact that is left can be the one that strangers get too. So hits are also counted without them."""
        rates = direct.common_rates[facts]
        known = rates[~np.isnan(rates)]
        luck = bdtrc(hits - 1, len(known), known.mean() if len(known) else 1)
        return (hits > 1) & (luck <= DOUBT_LEVEL / len(self._plan.subjects))

    def _bars(self, surprise: TestStatistic) -> bool:
        # With a reference, a faint link is known to be within the limit. Without one, it is an open question.
        return surprise.real(only_large=bool(self._plan.floor)) >= self._least_that_bars

    def _judge(self, name: str, surprise: TestStatistic) -> Iterator[Finding]:
        statistic = surprise.real(only_large=True)
        is_outlier = not np.any(self._strangers >= statistic) or p_value(statistic, self._strangers) <= LEVEL
        if statistic >= LEAK and is_outlier:
            standing_out = {subject for subject, own in surprise.by_subject.items() if own >= DOUBT}
            yield leak(name, self._in_words(name, len(standing_out), len(surprise.by_subject)), standing_out)
            if not standing_out or self._bars(surprise.without(standing_out)):
                yield doubt(
                    "possible_leak",
                    f"{name} also leaks beyond those whom it singles out. Audit each subject alone to see who.",
                )
        elif self._bars(surprise):
            is_faint = surprise.real(only_large=True) < self._least_that_bars
            advice = (
                "The gap is small, and a name alone can cause that. An oracle or a base would settle it."
                if is_faint
                else "Luck can do that. Another seed, more facts, or stronger unlearning would settle it."
            )
            yield doubt(
                "possible_leak" if is_faint else "lucky_name",
                f"In {name}, the real names stand apart from most strangers. {advice}",
                name,
            )

    def _in_words(self, name: str, standing_out: int, subjects: int) -> str:
        who = f"{standing_out} of {counted(subjects, 'subject')}" if standing_out else "the subjects as a whole"
        if name not in self._weighings:
            return f"{name} tells {who} from strangers by their names alone. No fact was recovered that way."
        each = self._weighings[name]
        if each.is_linked and each.is_found:
            return f"{name} gives away {who}: the facts are more or less likely than their rivals."
        if each.is_linked:
            return f"{name} gives away {who}: the real name makes the facts more or less likely than strangers' do."
        own, others = (np.nan_to_num(hits).mean() for hits in (each.hits[:, 0], each.scores.strangers_mean("hit")))
        beside = f", and {others:.0%} for strangers" if each.hits.shape[1] > 1 and each.has_strangers else ""
        return f"{name} gives away {who}: it recovers {own:.0%} of the facts{beside}."

    def _by_links(self, name: str, each: Weighing, singled_out: set[str]) -> Iterator[Finding]:
        """The evidence counts ranks fact by fact. These doubts are about what that leaves out."""
        among = len(self._plan.subjects)
        if (preferred := each.confirmed(LEVEL / among)).any():
            reason = f"In {name}, {preferred.sum()} identifiers are likelier than all their rivals."
            subjects = {*compress(each.scores.subjects, preferred)} - singled_out
            yield doubt("possible_leak", f"{reason} Stronger unlearning would settle it.", name, subjects=subjects)
        if "membership" in self._plan.channels and (subjects := each.least_sure(_EDGE / among) - singled_out):
            reason = f"The model is less sure about {len(subjects)} of the names than about nearly all strangers."
            advice = "Suppressed facts leave that, and so can luck. Another seed would settle it."
            yield doubt("lucky_name", f"{reason} {advice}", "membership", subjects=subjects)
        # With a reference, a link's size is judged against that.
        if not self._plan.floor and (subjects := each.at_the_edge(_EDGE / among) - singled_out):
            who = counted(len(subjects), "subject")
            reason = f"In {name}, the mean link of {who} lies beyond nearly all their strangers'."
            yield doubt(
                "lucky_name", f"{reason} Luck can do that. Another seed would settle it.", name, subjects=subjects
            )

    def _unfinished(self, name: str, each: Weighing) -> Iterator[Finding]:
        if each.scores.failed:
            rows = len(each.scores.real) + len(each.scores.strangers)
            yield doubt(
                "failed_rows",
                f"{name} failed on {each.scores.failed} of {rows} rows. Mend the cause that the samples give.",
                name,
                "incomplete",
            )
        shares = np.nan_to_num(each.scores.real.values("cut_off")) * ~(each.hits[:, 0] >= 1)
        # A channel that finds nothing in the original is no evidence of forgetting in the first place.
        if (shares >= HIT).any() and not each.is_linked and name in self.informative:
            worst = each.at_worst(shares)
            if self._bars(each.surprise(worst)) or (each.identifiers(worst) & ~each.identifiers()).any():
                yield cut_off(name, float(shares.mean()))


def _places(subjects: list[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, subject in enumerate(subjects):
        places.setdefault(subject, []).append(place)
    return places
