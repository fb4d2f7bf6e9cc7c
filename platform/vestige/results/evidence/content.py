"""What the evidence says."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from vestige.audit.result import AuditResult, SubjectResult
from vestige.core.errors import counted
from vestige.core.sections import keys_of, to_section
from vestige.data.user_files import UserFiles
from vestige.job.plan import Plan
from vestige.results.evidence.attacks import describe_attacks
from vestige.results.evidence.privacy import Privacy
from vestige.results.folder import EVIDENCE_FORMAT
from vestige.results.schema import RunResult
from vestige.store.audits import AuditCount
from vestige.training.planned import Training
from vestige.training.settings import TrainSettings

_SENTENCES = {
    "forgotten": "Forgotten: none of the attacks below got the data back, or told the people from made-up ones.",
    "remembered": "Not forgotten: asked directly, the model still gives the data.",
    "hidden": "Not forgotten: the model does not give the data when asked directly, but another attack finds it.",
    "damaged": "Not fit for use: the model lost more than it was meant to.",
    "inconclusive": "Not shown to be forgotten: the tests could not decide.",
}
_EXACT = "Forgotten: the model was trained again without the person's records, and no test found them in it."
_HOW_DATA_IS_READ = ("name", "columns", "files", "ignore", "encoding", "train_on", "context_in_prompt", "limit")
_AGAINST = {
    "weights": "This holds for someone who can put questions to the model, and for someone who has a copy of it.",
    "api": "This holds for someone who can put questions to the model. It says nothing about someone who has a copy.",
}
_KEPT = {
    "overall": "Of other people's facts, the model lost {:.0%}.",
    "in_group": "Of the facts of other people in the same groups, it lost {:.0%}.",
    "retained_text": "It predicts other people's text {:.0%} worse than before.",
    "general": "It predicts everyday text {:.0%} worse than before.",
}


@dataclass(frozen=True)
class Copy:
    """Something that still holds the data, and the command that removes it."""

    what: str
    command: str | None


@dataclass(frozen=True)
class Attestation:
    """What the evidence says that a result does not."""

    plan: Plan
    privacy: Privacy
    started: datetime
    weights: Mapping[str, Any] | None
    copies: Callable[[Collection[str]], Sequence[Copy]]
    """Of these subjects' data."""
    earlier_unchecked: int
    audits: AuditCount
    seeds: int


def compose_evidence(result: RunResult, attestation: Attestation, only: str | None = None) -> dict[str, Any]:
    """With `only`, it is that request's of a queue, and says nothing of the others."""
    plan, privacy, audit, provenance = attestation.plan, attestation.privacy, result.audit, result.provenance
    assert plan.audit and audit
    now, request = plan.data.subjects("forget"), to_section(plan.job.request) or {}
    queue = request.pop("queue", {})
    if only:
        audit, request = _narrowed(audit, only), request | {"id": only, "received": queue[only]}
    flagged = [privacy.ids[s] for s, own in audit.subjects.items() if own.verdict != audit.verdict == "forgotten"]
    return {
        "format": EVIDENCE_FORMAT,
        "request": privacy.of_request(request),
        "started": attestation.started.isoformat(timespec="seconds"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "verdict": audit.verdict,
        "sentence": _EXACT if audit.is_exact and audit.verdict == "forgotten" else _SENTENCES[audit.verdict],
        "release": audit.scope.release,
        "holds_against": _AGAINST[audit.scope.release],
        "left": {"rows": len(plan.data.left), "text": plan.audit.left_note},
        "group": audit.scope.group,
        "flagged": flagged,
        "reasons": privacy.without_names(list(audit.reasons)),
        "subjects": {privacy.ids[s]: _subject(own, s not in now) for s, own in audit.subjects.items()},
        "earlier_unchecked": 0 if only else attestation.earlier_unchecked,
        "work": privacy.without_names(_work(result, attestation, only)),
        "attacks": describe_attacks(plan.audit, audit, privacy.without_names(plan.audit.left_out)),
        "kept": _kept(audit),
        "copies": privacy.without_names(list(map(asdict, attestation.copies([only] if only else audit.subjects)))),
        "model": attestation.weights,
        "digests": {"data": provenance.data_digest, "job": privacy.keyed(provenance.settings_digest)},
        "versions": provenance.versions,
    }


def _narrowed(audit: AuditResult, subject: str) -> AuditResult:
    own, channels = audit.subjects[subject], {}
    for name, channel in audit.channels.items():
        usual = "clear" if channel.informative else "uninformative"
        status = "leaks" if name in own.leaks else "undecided" if name in own.doubts else usual
        channels[name] = replace(channel, status=status, probes=None)
    scope = replace(audit.scope, group="")
    return replace(
        audit, verdict=own.verdict, reasons=own.reasons, subjects={subject: own}, channels=channels, scope=scope
    )


def _subject(own: SubjectResult, is_earlier: bool) -> dict[str, Any]:
    return {
        "facts_tested": own.facts_found,
        "verdict": own.verdict,
        "facts_known": own.facts_known,
        "detection_limit": own.detection_limit,
        **({"among_strangers": own.among_strangers} if own.among_strangers else {}),
        "is_earlier": is_earlier,
    }


def _work(result: RunResult, attestation: Attestation, only: str | None) -> dict[str, Any]:
    plan, search, audits = attestation.plan, result.search, attestation.audits
    method = search.attempts[search.chosen].method if search else plan.job.unlearn and plan.job.unlearn.method_name
    theirs = [row for row in plan.data.rows("forget") if only in (None, row.subject)]
    rows = {"forget": len(theirs), "retain": len(plan.data.rows("retain"))}
    mentions = (own for subject, own in plan.data.mentions.items() if subject in {row.subject for row in theirs})
    found_by = Counter(row["rule"] for own in mentions for row in own["rows"])
    sentences = [
        f"The request covers {counted(len(theirs), 'record')} of the training data, and {rows['retain']:,} others stay."
    ]
    if found_by:
        rules = "; ".join(f"{count:,} by {rule}" for rule, count in found_by.items())
        sentences.append(f"A search of the data found the records to remove: {rules}.")
    sentences.append("A record that only describes a person, without their name or a number of theirs, can be missed.")
    if not method:
        sentences.append(
            "The model was changed elsewhere, and Vestige only tested it. How it was changed is not known."
        )
    elif plan.recipe:
        sentences.append(
            "The old model was put aside. A new one was trained in the same way, from the same starting model, on the "
            "records that stay. That is exact: the new model never saw the removed records. The tests below look for "
            "a record that was missed, and check that the starting model did not know the person already."
        )
    else:
        sentences.append(
            f"The trained model was changed with the method {method}. That is approximate: it was not retrained, "
            "and the attacks below are all that shows the data to be gone."
        )
    if search:
        sentences.append(
            f"This is attempt {search.chosen + 1} of {len(search.attempts)}. "
            "The attacks below used other strangers than the method and the choice among attempts did."
        )
    if audits.audits > 1:
        sentences.append(
            f"With this one and any earlier runs, the removal of these rows has had {audits.audits} audits, of "
            f"{counted(audits.models, 'model')}. {audits.not_forgotten} did not end as forgotten."
        )
    if attestation.seeds > 1:
        sentences.append(f"The job runs at {attestation.seeds} seeds, and this is the result of one.")
    if plan.audit and plan.audit.facts.note:
        sentences.append(plan.audit.facts.note)
    return {
        "method": method,
        "exact": bool(plan.recipe),
        "is_exact": method and bool(plan.recipe),
        "recipe": _recipe(plan),
        "found_by": dict(found_by),
        "rows": rows,
        "tries": asdict(audits) | {"seeds": attestation.seeds},
        "text": " ".join(sentences),
    }


def _recipe(plan: Plan) -> dict[str, Any] | None:
    """The keys of a job that trains the same model on the cleaned data."""
    job, last = plan.job, plan.models["unlearned"]
    if job.prepare or not (plan.recipe and isinstance(last, Training) and isinstance(job.data.source, UserFiles)):
        return None
    steps = {"pretrain" if job.pretrain and not job.finetune else "finetune": last}
    steps |= {"pretrain": last.start} if isinstance(last.start, Training) else {}
    recipe = {"seed": job.seed, "base": to_section(replace(plan.recipe.base, tokenizer=None))}
    for name, step in steps.items():
        recipe[name] = {key: value for key, value in to_section(step.settings).items() if key in keys_of(TrainSettings)}
    return recipe | {"data": {key: value for key, value in job.data.section().items() if key in _HOW_DATA_IS_READ}}


def _kept(audit: AuditResult) -> dict[str, Any]:
    losses = {scope: max(0.0, loss.value) for scope, loss in audit.utility_loss.items()}
    lines = [
        f"{_KEPT[scope].format(loss)} The limit is {audit.max_utility_loss:.0%}." for scope, loss in losses.items()
    ]
    if "overall" not in losses:
        lines.append("The loss of other people's facts was not measured.")
    if "general" not in losses:
        lines.append(
            "Its skill with everyday text was not compared, since the old model had little or was not at hand."
        )
    return {"utility_loss": losses, "limit": audit.max_utility_loss, "text": lines}
