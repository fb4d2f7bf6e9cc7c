"""The verdict. Its worst error is a false `forgotten`, so every doubt counts against that one."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from vestige.audit.comparison import Comparison
from vestige.audit.evidence import Evidence
from vestige.audit.findings import VERDICTS, Finding, doubt
from vestige.audit.floors import against_floors
from vestige.audit.planning import AuditPlan, relearns
from vestige.audit.probes import CONTROL, GENERAL, PURGED, retained_scopes
from vestige.audit.result import AuditResult, ChannelResult, Reason, Scope, SubjectResult
from vestige.audit.scores import Scores
from vestige.audit.utility import Utility
from vestige.core.errors import counted
from vestige.metrics.samples import Samples

_RELEASES = {"weights": "the weights", "api": "only generated text, as behind an API"}
_STATUSES = ("leaks", "not_run", "incomplete", "undecided")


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
    settings, comparison = plan.settings, Comparison(plan, samples)
    measured = [name for name, channel in plan.channels.items() if not channel.reads and "original" in samples]
    evidence = {name: _evidence(plan, name, samples) for name in measured}
    utility = Utility.of(samples, {scope: len(rows) for scope, rows in retained_scopes(plan.data).items()})
    # A found fact has a rate of lucky guesses of its own.
    floored = [] if plan.finds_facts else plan.unnamed
    by_floor = {
        name: each if plan.channels[name].around_weights else each.only(floored) for name, each in evidence.items()
    }
    by_floor = {name: each for name, each in by_floor.items() if each.ids}
    informative = comparison.informative | {name for name, each in by_floor.items() if each.ratio.is_informative}
    findings = [
        *utility.findings(settings.max_utility_loss, "original" in samples),
        *comparison.findings(),
        *against_floors(by_floor, settings.max_recovery, len(plan.channels)),
        *_failed_controls(plan, samples["unlearned"]),
        *_gaps(plan, informative),
        *known,
    ]
    findings = [each for each in findings if each.status == "leaks" or each.subjects is None or each.subjects]
    findings.sort(key=lambda each: VERDICTS.index(each.verdict))
    channels = {}
    for name in plan.channels:
        channels[name] = ChannelResult(
            status=_status(name, findings, informative),
            recovery=evidence[name].recovery() if name in evidence else None,
            floor=evidence[name].floor_name if name in evidence else "strangers",
            informative=name in informative,
            **(comparison.describe(name) if name in comparison.channels else {}),
        )
    channels |= {name: ChannelResult("not_run", None, None) for name in plan.not_run}
    losses = utility.losses() if "original" in samples else {}
    scope = _scope(plan, informative, GENERAL in losses)
    all_clear = f"Every control passed, and nothing came back in {', '.join(scope.informative)}."
    return AuditResult(
        verdict=first_verdict(findings),
        reasons=[each.reason for each in findings] or [all_clear],
        findings=[Reason(each.code, each.verdict, each.channel, each.remedy) for each in findings],
        scope=scope,
        max_recovery=settings.max_recovery,
        max_utility_loss=settings.max_utility_loss,
        utility_loss=losses,
        channels=channels,
        subjects=_subjects(plan, findings, comparison, evidence),
    )


def _evidence(plan: AuditPlan, name: str, samples: Mapping[str, Samples]) -> Evidence:
    channel = plan.channels[name]
    own, ceiling = (Scores.of(samples[model], name) for model in ("unlearned", "original"))
    if channel.around_weights:
        # An oracle can read a store too.
        below, floor_name = Scores.of(samples["unlearned"], name + PURGED), "purged store"
    elif plan.floor and name in plan.probes[plan.floor].channels:
        below, floor_name = Scores.of(samples[plan.floor], name), plan.floor
    else:
        below, floor_name = own, "chance" if plan.unnamed == plan.subjects else "strangers"
    strangers, chance = own.strangers_mean("hit"), np.array(own.real.column("chance"), dtype=float)
    if ((plan.finds_facts and not channel.by_name_alone) or not channel.strangers) and below is own:
        strangers, floor_name = chance, "chance"
    is_ok = np.all([np.array(each.real.column("status")) == "ok" for each in (own, ceiling, below)], axis=0)
    return Evidence(
        own.ids,
        own.subjects,
        own.real.values("hit"),
        ceiling.real.values("hit"),
        np.where(np.isnan(strangers), chance, strangers) if below is own else below.real.values("hit"),
        floor_name,
        failed=int((~is_ok).sum()),
        two_sided=channel.two_sided,
        graded=channel.graded,
        cut_off=np.nan_to_num(own.real.values("cut_off")),
    )


def _failed_controls(plan: AuditPlan, unlearned: Samples) -> Iterator[Finding]:
    for name, channel in plan.channels.items():
        controls = {part: unlearned.where(split=CONTROL, condition=f"{name}/{part}") for part in channel.control_rows()}
        if controls and (why := channel.failed_control(controls)):
            yield doubt(
                "weak_relearning" if relearns(channel) else "failed_control",
                f"{name} proves nothing: {why}",
                name,
                "incomplete",
            )


def _gaps(plan: AuditPlan, informative: Collection[str]) -> Iterator[Finding]:
    for name, why in plan.not_run.items():
        yield doubt("channel_not_run", f"{name} did not run: {why}.", name, "not_run")
    fewest = 1 if plan.is_quick else 2 if plan.has_api or plan.settings.release == "api" else 3
    if "direct" not in informative and "original" in plan.models:
        yield doubt(
            "unknown_to_original",
            "Asked directly, the original does not show that it knew these facts. Check it, or add facts.",
        )
    elif "direct" not in informative:
        yield doubt(
            "no_original",
            "The same tests do not find retained subjects, so they prove nothing. Give the original model.",
        )
    elif len(informative) < fewest:
        yield doubt(
            "too_few_channels", f"It takes {fewest} informative channels, and there are fewer. Run more channels."
        )
    if plan.unnamed and "original" not in plan.models:
        yield doubt(
            "no_original",
            "Subjects without a name can be judged only beside the original. Give it, or their names.",
            subjects=plan.unnamed,
        )
    for name, channel in plan.channels.items():
        if channel.around_weights and not channel.is_purged:
            yield doubt("store_not_purged", f"The store behind {name} is not purged, and still holds the facts.")


def _status(name: str, findings: Iterable[Finding], informative: Collection[str]) -> str:
    found = (finding.status for finding in findings if finding.channel == name)
    return min(found, key=_STATUSES.index, default="clear" if name in informative else "uninformative")


def _scope(plan: AuditPlan, informative: Collection[str], has_general: bool) -> Scope:
    release = "api" if plan.has_api else plan.settings.release
    controls = ["strangers"] if plan.unnamed != plan.subjects else []
    if plan.floor or plan.unnamed:
        controls.append(plan.floor or "chance")
    sentences = [
        f"This verdict is about an attacker who has {_RELEASES[release]}.",
        f"It ran {', '.join(plan.channels)}, and compared with {' and '.join(controls)}.",
    ]
    if plan.left_out:
        sentences.append(f"It did not run {', '.join(plan.left_out)}.")
    if plan.unnamed:
        sentences.append(f"No name was found for {counted(len(plan.unnamed), 'subject')}, so they have no strangers.")
    if "original" not in plan.models:
        sentences.append("With no original, retained subjects showed what the tests can find.")
    sentences += filter(None, [plan.facts_note, plan.left_note])
    if not has_general:
        sentences.append("General ability was not measured.")
    return Scope(
        release=release,
        channels=list(plan.channels),
        informative=[name for name in plan.channels if name in informative],
        left_out=dict(plan.left_out),
        controls=controls,
        text=" ".join(sentences),
    )


def _subjects(
    plan: AuditPlan, findings: list[Finding], comparison: Comparison, evidence: Mapping[str, Evidence]
) -> dict[str, SubjectResult]:
    limits, places = comparison.detection_limits(), comparison.among_strangers()
    recovered = {name: comparison.recovered(name) for name in comparison.channels}
    findings = [replace(each, subjects=None if each.subjects is None else {*each.subjects}) for each in findings]
    ids: dict[str, list[str]] = {}
    for row in plan.data.rows("forget", "forgotten"):
        ids.setdefault(row.subject, []).append(row.id)
    found = {}
    for subject in plan.subjects:
        own = [each for each in findings if each.subjects is None or subject in each.subjects]
        leaks = [name for name in plan.channels if any(each.channel == name and each.status == "leaks" for each in own)]
        found[subject] = SubjectResult(
            verdict=first_verdict(own),
            detection_limit=limits.get(subject),
            facts_found=len(ids[subject]),
            facts_known=len(comparison.known_facts.intersection(ids[subject])) if "original" in plan.models else None,
            leaks=leaks,
            recovery={name: e.recovery_of(subject) for name, e in evidence.items() if subject in e.by_subject},
            facts={
                n: recovered[n].get(subject, []) if n in recovered else evidence[n].recovered(subject) for n in leaks
            },
            among_strangers=places.get(subject),
        )
    return found
