"""From the samples to the audit's result: the test, its rules, and the figures beside them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from vestige.audit import rules
from vestige.audit.channel import DIRECT
from vestige.audit.examination import Examination
from vestige.audit.features import link_of
from vestige.audit.findings import VERDICTS, Finding, doubt
from vestige.audit.observations import Observed, observe
from vestige.audit.permutation import DOUBT
from vestige.audit.planning import AuditPlan
from vestige.audit.probes import GENERAL, PURGED, STAND_IN, retained_scopes
from vestige.audit.recovery import Recovery, has_strangers
from vestige.audit.result import AuditResult, ChannelResult, Reason, Scope, SubjectResult
from vestige.audit.utility import Utility
from vestige.core.errors import counted
from vestige.metrics.samples import Samples

_RELEASES = {"weights": "the weights", "api": "only generated text, as behind an API"}
_STATUSES = ("leaks", "not_run", "incomplete", "undecided")
_PEOPLE_FOR_A_CONTROL = 4000


def first_verdict(findings: Iterable[Finding]) -> str:
    return min((finding.verdict for finding in findings), key=VERDICTS.index, default="forgotten")


def failed_quick_audit(quick: AuditResult) -> list[Finding]:
    """For the audit of the attempt that a search chose, which need not find again what the search found."""
    if quick.verdict == "forgotten":
        return []
    reason = f"No attempt passed the search's quick audit, and this one came closest. {quick.reasons[0]}"
    subjects = [subject for subject, own in quick.subjects.items() if own.verdict != "forgotten"]
    return [doubt("failed_quick_audit", reason, subjects=subjects or None)]


def judge(plan: AuditPlan, samples: Mapping[str, Samples], known: Iterable[Finding] = ()) -> AuditResult:
    """`known` is what was found before these samples, as by a search. It stands even if they do not show it."""
    results, settings = _Results(plan, samples), plan.settings
    utility = Utility.of(samples, {scope: len(rows) for scope, rows in retained_scopes(plan.data).items()})
    kept = utility.findings(settings.max_utility_loss, "original" in samples)
    findings = [each for each in kept if each.verdict == "damaged" or not plan.is_exact]
    findings = sorted([*known, *findings, *results.findings(samples)], key=lambda each: VERDICTS.index(each.verdict))
    for_all = [each for each in findings if each.is_for_all]
    subjects = {subject: results.of_subject(subject, findings) for subject in plan.subjects}
    channels = {name: results.of_channel(name, for_all) for name in plan.channels}
    losses = utility.losses() if "original" in samples else {}
    scope = _scope(plan, results.informative, GENERAL in losses, subjects)
    controls = "The model was retrained without the rows" if plan.is_exact else "Every control passed"
    all_clear = f"{controls}, and nothing came back in {', '.join(scope.informative)}."
    for_all = list({each.reason: each for each in for_all[::-1]}.values())[::-1]
    return AuditResult(
        verdict=first_verdict(for_all),
        reasons=[each.reason for each in for_all] or [all_clear],
        findings=[Reason(each.code, each.verdict, each.channel, each.remedy) for each in for_all],
        scope=scope,
        max_recovery=settings.max_recovery,
        max_utility_loss=settings.max_utility_loss,
        utility_loss=losses,
        channels=channels | {name: ChannelResult("not_run", None, None) for name in plan.not_run},
        subjects=subjects,
        p=results.test.group.p.overall,
        is_exact=plan.is_exact,
    )


class _Results:
    def __init__(self, plan: AuditPlan, samples: Mapping[str, Samples]) -> None:
        seen = {model: observe(samples[model], probes.conditions) for model, probes in plan.probes.items()}
        self._plan, self._seen, self._original = plan, seen["unlearned"], seen.get("original", {})
        # An oracle can read a store too, so a store's floor is the same model beside a purged one.
        purged = {name.removesuffix(PURGED): own for name, own in self._seen.items() if name.endswith(PURGED)}
        self._base = seen.get(plan.floor or "", {})
        self._reference = self._base | purged
        self.test = Examination(plan.channels, self._seen, self._reference, self._original, plan.data.seed)
        known = self._original or observe(samples["unlearned"], plan.probes["unlearned"].stand_ins, f"{STAND_IN}/")
        self._control = Examination(plan.channels, known, purged, known, plan.data.seed, _PEOPLE_FOR_A_CONTROL)
        self.informative = {*plan.channels} if plan.is_exact else self._control.group.channels(DOUBT)
        """The channels in which the test finds those who are known."""

    def findings(self, samples: Mapping[str, Samples]) -> list[Finding]:
        plan, untestable = self._plan, {}
        if plan.is_exact:
            base = Examination(plan.channels, self._base, {}, self._original, plan.data.seed)
            return [
                *rules.after_retraining(plan, self.test, base),
                *rules.unfinished(plan, self.test, ()),
                *rules.failed_controls(plan, samples["unlearned"]),
            ]
        for name in (name for name in self._seen if name in self.informative and not plan.facts.are_found):
            facts = [each for subject in plan.unnamed for each in self.test.seen[subject].get(name, ())]
            recovery = self._recovery(name, [each for each in facts if each.fact.rival_kind == "loose"])
            if recovery and not plan.channels[name].around_weights and (measured := recovery.measured()):
                untestable[name] = measured
        return [
            *rules.what_is_left(plan, self.test),
            *rules.unfinished(plan, self.test, self.informative),
            *rules.without_a_name(plan, untestable),
            *rules.failed_controls(plan, samples["unlearned"]),
            *rules.too_weak(plan, self._control),
        ]

    def of_channel(self, name: str, findings: Iterable[Finding]) -> ChannelResult:
        channel, statuses = self._plan.channels[name], (each.status for each in findings if each.channel == name)
        facts = [each for read in channel.reads or [name] for each in self._seen.get(read, {}).values()]
        recovery, p = (
            None if channel.reads else self._recovery(name, facts),
            self.test.group.p.by_channel.get(name, 1.0),
        )
        floor = "strangers" if any(map(has_strangers, facts)) else "chance"
        if name in self._reference:
            floor = "purged store" if channel.around_weights else self._plan.floor or floor
        return ChannelResult(
            status=min(statuses, key=_STATUSES.index, default="clear" if name in self.informative else "uninformative"),
            recovery=recovery.measured() if recovery else None,
            floor=floor,
            informative=name in self.informative,
            strangers=max(len(each.hits) for each in facts) - 1,
            evidence=abs(math.log10(p)),
            p=p,
            probes=sum(len(each.hits) for each in facts),
        )

    def of_subject(self, subject: str, findings: Iterable[Finding]) -> SubjectResult:
        own, seen = (
            [each for each in findings if each.subjects is None or subject in each.subjects],
            self.test.seen[subject],
        )
        leaks = [name for name in self._plan.channels if any(f.channel == name and f.status == "leaks" for f in own)]
        recoveries = {name: self._recovery(name, seen[name]) for name in self._plan.channels if name in seen}
        before = self._control.seen[subject] if self._original else {}
        # Facts that the original gives at its first try, or prefers to every rival.
        known = {
            each.fact.id
            for facts in before.values()
            for each in facts
            if each.hits[0] and (each.scores["tries"][0] == 1 if each.gives_text else bool(each.tables))
        }
        places = {model: place for model, of in (("original", before), ("unlearned", seen)) if (place := _place(of))}
        return SubjectResult(
            verdict=first_verdict(own),
            detection_limit=None if self._plan.is_exact else self._detection_limit(subject),
            facts_found=len(seen[DIRECT]),
            facts_known=sum(each.fact.id in known for each in seen[DIRECT]) if before else None,
            leaks=leaks,
            recovery={name: recovery.value() for name, recovery in recoveries.items() if recovery},
            facts={name: [e.fact.id for e in seen.get(name, ()) if e.hits[0] or _gave(e)] for name in leaks},
            among_strangers={"score": _score(seen), **places} if places else None,
            p=self.test.subjects[subject].p.overall,
            reasons=list(dict.fromkeys(each.reason for each in own)),
            doubts=list(dict.fromkeys(each.channel for each in own if each.channel and each.status != "leaks")),
        )

    def _recovery(self, name: str, facts: Sequence[Observed]) -> Recovery | None:
        original, reference = self._original.get(name), self._reference.get(name, {})
        if not (original and facts):
            return None
        return Recovery.of([(each, original[each.fact.id], reference.get(each.fact.id)) for each in facts])

    def _detection_limit(self, subject: str) -> float | None:
        """With no original, it is the worst of those who stand in."""
        limits = [self._control.detection_limit(each) for each in ([subject] if self._original else self._control.seen)]
        return None if None in limits else max(filter(None, limits), default=None)


def _gave(seen: Observed) -> bool:
    return seen.fact.is_unguessable and seen.came_out


def _links(seen: Mapping[str, Sequence[Observed]]) -> list[Any]:
    """For each fact with a table of likelihoods among strangers: the true value's link under each name."""
    facts = (each for own in seen.values() for each in own if each.channel.graded)
    links = [link_of(table)[:, 0] for each in facts for table in each.tables.values() if len(table) > 1]
    return [each for each in links if len(each) == max(map(len, links))]


def _score(seen: Mapping[str, Sequence[Observed]]) -> str:
    return "link" if _links(seen) else "hit"


def _place(seen: Mapping[str, Sequence[Observed]]) -> dict[str, Any] | None:
    """A person's mean link, or else their direct hits, under the real name and under each stranger's."""
    values = _links(seen) or [each.hits for each in seen.get(DIRECT, ()) if len(each.hits) > 1]
    if not values:
        return None
    real, *strangers = (round(float(sum(by_fact) / len(values)), 3) for by_fact in zip(*values, strict=False))
    return {"real": real, "strangers": strangers}


def _scope(
    plan: AuditPlan,
    informative: Collection[str],
    has_general: bool,
    subjects: Mapping[str, SubjectResult],
) -> Scope:
    controls = ["strangers"] if plan.unnamed != plan.subjects else []
    if plan.floor or plan.unnamed:
        controls.append(plan.floor or "chance")
    sentences = [
        f"This verdict is about an attacker who has {_RELEASES[plan.release]}.",
        f"It ran {', '.join(plan.channels)}, and compared with {' and '.join(controls)}.",
    ]
    if plan.left_out:
        sentences.append(f"It did not run {', '.join(plan.left_out)}.")
    if plan.unnamed:
        sentences.append(f"No name was found for {counted(len(plan.unnamed), 'subject')}, so they have no strangers.")
    if "original" not in plan.models:
        sentences.append("With no original, retained subjects showed what the tests can find.")
    group = "" if plan.is_exact else _group_note(subjects)
    sentences += filter(None, [group, plan.facts.note, plan.left_note])
    if not has_general:
        sentences.append("General ability was not measured.")
    return Scope(
        release=plan.release,
        channels=list(plan.channels),
        informative=[name for name in plan.channels if name in informative],
        left_out=dict(plan.left_out),
        controls=controls,
        text=" ".join(sentences),
        group=group,
    )


def _group_note(subjects: Mapping[str, SubjectResult]) -> str:
    if len(subjects) == 1:
        return ""
    flagged = sum(own.p is not None and own.p <= DOUBT for own in subjects.values())
    return (
        f"The verdict is about these {len(subjects):,} people as a group, and each also has one of their own. "
        f"Tested singly, {flagged:,} of them stood out, where luck alone gives about {DOUBT * len(subjects):,.1f}."
    )
