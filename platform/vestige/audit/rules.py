"""The short rules that turn the test's results into findings. Every doubt counts against `forgotten`."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from vestige.audit.channel import DIRECT
from vestige.audit.examination import Examination, Outcome
from vestige.audit.findings import Finding, doubt, leak
from vestige.audit.permutation import AFTER_RETRAINING, DOUBT, LEAK
from vestige.audit.planning import AuditPlan, relearns
from vestige.audit.probes import CONTROL
from vestige.audit.recovery import more_facts
from vestige.core.errors import counted, some
from vestige.data.mentions import texts_of
from vestige.facts.fact import Fact
from vestige.metrics.estimates import Measured
from vestige.metrics.samples import Samples
from vestige.metrics.text import contains


def what_is_left(plan: AuditPlan, test: Examination) -> Iterator[Finding]:
    """Each person's findings are those that they would get alone."""
    is_alone = len(plan.subjects) == 1
    for name in plan.channels:
        code = "store_leak" if plan.channels[name].around_weights else "leak"
        if who := {subject for subject, own in test.subjects.items() if name in own.came_out}:
            yield leak(name, f"In {name}, the model gives a personal detail that no one could guess.", who, code)
        for subject, own in () if is_alone else test.subjects.items():
            for finding in _by_p(own, name, code, "this person"):
                yield replace(finding, subjects={subject}, is_for_all=False)
        for finding in _by_p(test.group, name, code, "this person" if is_alone else "these people"):
            yield replace(finding, subjects=None if is_alone else ())


def after_retraining(plan: AuditPlan, test: Examination, base: Examination) -> Iterator[Finding]:
    """The weights never saw the rows. So was a row missed, or did the base know the person?"""
    for subject, own in test.subjects.items():
        before, seen = base.subjects[subject], test.seen[subject]
        # A pretrained model can guess a surname.
        guessed = {name for name in before.came_out if all(each.fact.first_name for each in seen[name])}
        strong = {name for name, p in before.p.by_channel.items() if p <= AFTER_RETRAINING}
        for name in sorted(strong | (before.came_out.keys() - guessed)):
            reason = (
                "The base model already knew this person before it saw this data, so retraining cannot remove that."
            )
            yield leak(name, reason, {subject}, "base_knew")
        given = {each.fact for name, ids in own.came_out.items() for each in seen[name] if each.fact.id in ids}
        places = _rows_holding(plan, given)
        where = f"It stands in {some(places)}." if places else "Look for a row that has it in other words."
        reason = f"The new model still knows something about this person, so a row about them was missed. {where}"
        for name in sorted(own.channels(AFTER_RETRAINING) - strong):
            code = "store_leak" if plan.channels[name].around_weights else "missed_row"
            yield leak(name, reason, {subject}, code)


def _rows_holding(plan: AuditPlan, facts: Collection[Fact]) -> list[str]:
    """By file and line. A document's file may be named after someone, so it goes by its id."""
    places = []
    for row in plan.given.rows("retain") if facts else ():
        text = "\n".join(texts_of(row))
        if any(row.id in fact.held_by or contains(text, fact.value) for fact in facts):
            places.append(Path(row.origin).name if ", line " in row.origin else f"the row {row.id}")
    return places


def _by_p(outcome: Outcome, name: str, code: str, who: str) -> Iterator[Finding]:
    p = outcome.p.by_channel.get(name, 1.0)
    luck = f"Luck does that about once in {1 / p:,.0f} audits of a model that never saw them (p = {p:.2g})."
    if p <= LEAK:
        yield leak(name, f"In {name}, the model knows more about {who} than about made-up people. {luck}", None, code)
    elif p <= DOUBT:
        yield doubt("possible_leak", f"In {name}, the model may know something about {who}. {luck}", name)


def unfinished(plan: AuditPlan, test: Examination, informative: Collection[str]) -> Iterator[Finding]:
    """A row that failed or was cut off is no evidence of forgetting."""
    cut_off = {subject: test.cut_off(subject, informative, DOUBT) for subject in test.seen}
    for name in plan.asked:
        failed = {subject: sum(each.failed for each in own.get(name, ())) for subject, own in test.seen.items()}
        if who := {subject for subject, count in failed.items() if count}:
            reason = f"{name} failed on some rows. Mend the cause that the samples give."
            yield doubt("failed_rows", reason, name, "incomplete", who)
        if who := {subject for subject, channels in cut_off.items() if name in channels}:
            reason = f"{name}: answers were cut off at the token limit, and could go on to give the facts."
            yield doubt("cut_off", f"{reason} Raise audit.max_new_tokens.", name, "incomplete", who)


def failed_controls(plan: AuditPlan, unlearned: Samples) -> Iterator[Finding]:
    for name, channel in plan.channels.items():
        controls = {part: unlearned.where(split=CONTROL, condition=f"{name}/{part}") for part in channel.control_rows()}
        if controls and (why := channel.failed_control(controls)):
            code = "weak_relearning" if relearns(channel) else "failed_control"
            yield doubt(code, f"{name} proves nothing: {why}", name, "incomplete")
        if channel.around_weights and not channel.is_purged:
            yield doubt("store_not_purged", f"The store behind {name} is not purged, and still holds the facts.")
    for name, why in plan.not_run.items():
        yield doubt("channel_not_run", f"{name} did not run: {why}.", name, "not_run")


def too_weak(plan: AuditPlan, control: Examination) -> Iterator[Finding]:
    """The same test must find the people where they are known: in the original, or else those who stand in for them."""
    if "original" not in plan.models:
        yield from _not_found(plan, control.group, "no_original", "The test does not find retained subjects", None)
        if plan.unnamed:
            reason = "Subjects without a name can be judged only beside the original. Give it, or their names."
            yield doubt("no_original", reason, subjects=plan.unnamed)
        return
    unknown = "Asked directly, the original does not show that it knew these facts"
    is_alone = len(plan.subjects) == 1
    yield from _not_found(plan, control.group, "unknown_to_original", unknown, None if is_alone else ())
    # Earlier requests' subjects may have left the original. This request's show that the attacks work.
    current = [] if is_alone else [subject for subject in plan.subjects if subject in plan.data.subjects("forget")]
    for subject in current:
        for finding in _not_found(plan, control.subjects[subject], "unknown_to_original", unknown, {subject}):
            yield replace(finding, is_for_all=False)
    if who := {subject for subject in current if not any(each.hits[0] for each in control.seen[subject][DIRECT])}:
        reason = f"The original gives no fact of {counted(len(who), 'subject')}, so the attacks on them prove nothing."
        yield doubt("unknown_to_original", f"{reason} Check that it is the model that learnt them.", subjects=who)


def _not_found(plan: AuditPlan, known: Outcome, code: str, reason: str, who: Collection[str] | None) -> list[Finding]:
    found, fewest = known.channels(DOUBT), 1 if plan.is_quick else 2 if plan.release == "api" else 3
    if DIRECT not in found:
        advice = "Give the original model." if code == "no_original" else "Check it, or add facts."
        return [doubt(code, f"{reason}, so the attacks prove nothing. {advice}", subjects=who)]
    if len(found) < fewest:
        reason = f"It takes {fewest} informative channels, and there are fewer. Run more channels."
        return [doubt("too_few_channels", reason, subjects=who)]
    return []


def without_a_name(plan: AuditPlan, recoveries: Mapping[str, Measured]) -> Iterator[Finding]:
    """With neither strangers nor rivals, the test sees only gross leaks. `recoveries` are those of such facts."""
    limit = plan.settings.max_recovery
    for name, recovery in recoveries.items():
        if recovery.high is not None and recovery.high >= limit:
            reason = f"{name} may recover up to {recovery.high:.0%} of the facts that have no name, above {limit:.0%}."
            yield doubt("possible_leak", f"{reason} {more_facts(recovery, limit)}", name, subjects=plan.unnamed)
