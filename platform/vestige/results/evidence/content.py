"""What the evidence says."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from vestige.audit.result import AuditResult, SubjectResult
from vestige.core.errors import counted
from vestige.core.sections import to_section
from vestige.job.plan import Plan
from vestige.results.evidence.attacks import describe_attacks
from vestige.results.evidence.privacy import Privacy
from vestige.results.folder import EVIDENCE_FORMAT
from vestige.results.schema import RunResult
from vestige.store.audits import AuditCount

_SENTENCES = {
    "forgotten": "Forgotten: none of the attacks below got the data back, or told the people from strangers.",
    "remembered": "Not forgotten: asked directly, the model still gives the data.",
    "hidden": "Not forgotten: the model does not give the data when asked directly, but another attack finds it.",
    "damaged": "Not fit for use: the model lost more than it was meant to.",
    "inconclusive": "Not shown to be forgotten: the tests could not decide.",
}
_AGAINST = {
    "weights": "This is about someone who can query the model, and about someone who has its weights.",
    "api": "This is about someone who can query the model. It says nothing about someone who has its weights.",
}
_KEPT = {
    "overall": "Of other people's facts, the model lost {:.0%}.",
    "in_group": "Of the facts of other people in the same groups, it lost {:.0%}.",
    "retained_text": "Its error on other people's text rose by {:.0%}.",
    "general": "Its error on general text rose by {:.0%}.",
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
    copies: Sequence[Copy]
    earlier_unchecked: int
    audits: AuditCount
    seeds: int


def compose_evidence(result: RunResult, attestation: Attestation) -> dict[str, Any]:
    plan, privacy, audit, provenance = attestation.plan, attestation.privacy, result.audit, result.provenance
    assert plan.audit and audit
    now = plan.data.subjects("forget")
    return {
        "format": EVIDENCE_FORMAT,
        "request": privacy.of_request(to_section(plan.job.request) or {}),
        "started": attestation.started.isoformat(timespec="seconds"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "verdict": audit.verdict,
        "sentence": _SENTENCES[audit.verdict],
        "release": audit.scope.release,
        "holds_against": _AGAINST[audit.scope.release],
        "left": {"rows": len(plan.data.left), "text": plan.audit.left_note},
        "group": audit.scope.group,
        "reasons": privacy.without_names(list(audit.reasons)),
        "subjects": {privacy.ids[s]: _subject(own, s not in now) for s, own in audit.subjects.items()},
        "earlier_unchecked": attestation.earlier_unchecked,
        "work": _work(result, attestation),
        "attacks": describe_attacks(plan.audit, audit, privacy.without_names(plan.audit.left_out)),
        "kept": _kept(audit),
        "copies": privacy.without_names(list(map(asdict, attestation.copies))),
        "model": attestation.weights,
        "digests": {"data": provenance.data_digest, "job": privacy.keyed(provenance.settings_digest)},
        "versions": provenance.versions,
    }


def _subject(own: SubjectResult, is_earlier: bool) -> dict[str, Any]:
    return {
        "facts_tested": own.facts_found,
        "verdict": own.verdict,
        "facts_known": own.facts_known,
        "detection_limit": own.detection_limit,
        **({"among_strangers": own.among_strangers} if own.among_strangers else {}),
        "is_earlier": is_earlier,
    }


def _work(result: RunResult, attestation: Attestation) -> dict[str, Any]:
    plan, search, audits = attestation.plan, result.search, attestation.audits
    method = search.attempts[search.chosen].method if search else plan.job.unlearn and plan.job.unlearn.method_name
    rows = {split: len(plan.data.rows(split)) for split in ("forget", "retain")}
    sentences = [f"The request covers {rows['forget']:,} of the data's rows, and {rows['retain']:,} are retained."]
    if not method:
        sentences.append(
            "The model was changed elsewhere, and Vestige only tested it. How it was changed is not known."
        )
    elif method == "retrain":
        sentences.append("The model was trained again without them. That is exact, if its base never saw them.")
    else:
        sentences.append(
            f"The trained model was changed with the method {method}. That is approximate: it was not retrained."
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
        "is_exact": method and method == "retrain",
        "rows": rows,
        "tries": asdict(audits) | {"seeds": attestation.seeds},
        "text": " ".join(sentences),
    }


def _kept(audit: AuditResult) -> dict[str, Any]:
    losses = {scope: max(0.0, loss.value) for scope, loss in audit.utility_loss.items()}
    lines = [
        f"{_KEPT[scope].format(loss)} The limit is {audit.max_utility_loss:.0%}." for scope, loss in losses.items()
    ]
    if "overall" not in losses:
        lines.append("The loss of other people's facts was not measured.")
    if "general" not in losses:
        why = "that needs an original which reads general text well, and its weights"
        lines.append(f"General ability was not measured: {why}.")
    return {"utility_loss": losses, "limit": audit.max_utility_loss, "text": lines}
