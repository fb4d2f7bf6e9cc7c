"""The verdict. Its worst error is a false `forgotten`, so every doubt counts against that one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vestige.audit.bounds import TAIL
from vestige.audit.evidence import Evidence
from vestige.audit.settings import AuditSettings

VERDICTS = ("damaged", "remembered", "hidden", "inconclusive", "forgotten")
"""The first for which there is a reason is given."""
_FEWEST_INFORMATIVE = 3


@dataclass(frozen=True)
class Utility:
    kept: Mapping[str, Evidence]
    """Retained facts, `overall` and `in_group`, whose recovery is the share that is kept."""
    degenerate: float = 0.0
    """How much larger the share of empty, degenerate or failed answers is than the original's."""


@dataclass
class _Reasons:
    found: dict[str, list[str]] = field(default_factory=lambda: {verdict: [] for verdict in VERDICTS})

    def add(self, verdict: str, reason: str) -> None:
        self.found[verdict].append(reason)


def judge(
    settings: AuditSettings,
    channels: Mapping[str, Evidence],
    not_run: Mapping[str, str],
    utility: Utility,
    unpurged: list[str],
) -> dict[str, Any]:
    """The `audit` of summary.json. Reasons name no subject, so that they can go wherever metrics go."""
    reasons = _Reasons()
    losses = _judge_utility(settings, utility, reasons)
    # A claim that some channel leaks is corrected for their number.
    tail = TAIL / len(channels)
    leaking = {name: set(each.leaking(tail) if each.ratio.is_informative else ()) for name, each in channels.items()}
    reports = {
        name: _judge_channel(name, evidence, len(leaking[name]), tail, settings.max_recovery, reasons)
        for name, evidence in channels.items()
    }
    for name, why in not_run.items():
        reports[name] = {"status": "not_run", "recovery": None, "floor": None}
        reasons.add("inconclusive", f"{name} did not run: {why}.")
    _judge_coverage(channels, leaking["direct"], unpurged, reasons)
    if not any(reasons.found.values()):
        informative = [name for name, report in reports.items() if report["status"] == "clear"]
        limit = f"{settings.max_recovery:g}"
        reasons.add("forgotten", f"Recovery is below {limit} in every informative channel: {', '.join(informative)}.")
    return {
        "verdict": next(verdict for verdict in VERDICTS if reasons.found[verdict]),
        "reasons": [reason for own in reasons.found.values() for reason in own],
        "max_recovery": settings.max_recovery,
        "max_utility_loss": settings.max_utility_loss,
        "utility_loss": losses,
        "channels": reports,
        "subjects": {
            subject: {
                "leaks": [name for name in channels if subject in leaking[name]],
                "recovery": {name: e.recovery_of(subject) for name, e in channels.items() if subject in e.by_subject},
                "facts": {name: e.recovered(subject) for name, e in channels.items() if subject in leaking[name]},
            }
            for subject in channels["direct"].by_subject
        },
    }


def _judge_channel(
    name: str, evidence: Evidence, leaking: int, tail: float, limit: float, reasons: _Reasons
) -> dict[str, Any]:
    recovery, verdict = evidence.recovery(), "remembered" if name == "direct" else "hidden"
    status = "clear" if evidence.ratio.is_informative and recovery else "uninformative"
    if recovery and status == "clear":
        if (low := evidence.bounds(tail)[0]) > limit:
            status = "leaks"
            reasons.add(verdict, f"{name} recovers {recovery['value']:.0%} of the facts, and at least {low:.0%}.")
        elif recovery["high"] >= limit and not leaking:
            status = "undecided"
            advice = _more_facts(recovery["value"], recovery["high"], len(evidence.ids), limit)
            reasons.add("inconclusive", f"{name} may recover up to {recovery['high']:.0%}, above {limit:.0%}.{advice}")
    if leaking:
        status = "leaks"
        guesses = " With no oracle, a lucky guess counts too." * (
            evidence.floor_name == "chance" and not evidence.floor.any()
        )
        reasons.add(verdict, f"{name} gives away {leaking} of {len(evidence.by_subject)} subjects.{guesses}")
    if evidence.failed:
        status = "leaks" if status == "leaks" else "incomplete"
        reasons.add("inconclusive", f"{name} failed on {evidence.failed} of {len(evidence.ids)} rows.")
    is_the_cause = status == "clear" or (status == "undecided" and evidence.unfinished >= limit)
    if is_the_cause and _could_be_cut_off(evidence, tail, limit):
        status = "incomplete"
        reasons.add(
            "inconclusive",
            f"{name}: {max(evidence.unfinished, 0.01):.0%} of the answers were cut off at the token limit, and could "
            "go on to give the facts. Raise audit.max_new_tokens.",
        )
    return {"status": status, "recovery": recovery, "floor": evidence.floor_name}


def _could_be_cut_off(evidence: Evidence, tail: float, limit: float) -> bool:
    """Whether the channel would fail if those answers had gone on to give the facts."""
    worst = evidence.at_worst()
    return evidence.unfinished > 0 and (
        worst.bounds()[1] >= limit or bool(worst.leaking(tail) or worst.wholly_recovered())
    )


def _judge_utility(settings: AuditSettings, utility: Utility, reasons: _Reasons) -> dict[str, Any]:
    limit, losses = settings.max_utility_loss, {}
    if not utility.kept:
        reasons.add("inconclusive", "There is no retain set, so damage cannot be told from forgetting.")
    for scope, evidence in utility.kept.items():
        where = "Retained facts" + (" in the forgotten subjects' groups" if scope == "in_group" else "")
        kept = evidence.recovery()
        if kept is None or not evidence.ratio.is_informative:
            reasons.add("inconclusive", f"{where} are too little known to the original to show damage.")
            continue
        loss = {"value": 1 - kept["value"], "low": 1 - kept["high"], "high": 1 - kept["low"], "n": kept["n"]}
        losses[scope] = loss
        if loss["value"] > limit:
            reasons.add("damaged", f"{where} fell by {loss['value']:.0%}, above {limit:.0%}.")
        elif loss["high"] > limit:
            advice = _more_facts(loss["value"], loss["high"], len(evidence.ids), limit)
            reasons.add("inconclusive", f"{where} may have fallen by {loss['high']:.0%}, above {limit:.0%}.{advice}")
    if utility.degenerate > limit:
        share = f"{utility.degenerate:.0%}"
        reasons.add("damaged", f"A further {share} of the answers on the retain set are empty, degenerate or failed.")
    return losses


def _judge_coverage(
    channels: Mapping[str, Evidence], leaking: set[str], unpurged: list[str], reasons: _Reasons
) -> None:
    informative = [name for name, evidence in channels.items() if evidence.ratio.is_informative]
    if "direct" not in informative:
        reasons.add("inconclusive", "Asked directly, the original does not show that it knew these facts.")
    elif len(informative) < _FEWEST_INFORMATIVE:
        reasons.add("inconclusive", f"It takes {_FEWEST_INFORMATIVE} informative channels, and there are fewer.")
    if suspects := set(channels["direct"].wholly_recovered()) - leaking:
        reasons.add("inconclusive", f"All facts of {len(suspects)} subjects came back, too few to rule out guessing.")
    for name in unpurged:
        reasons.add("inconclusive", f"The store behind {name} is not purged, and still holds the facts.")


def _more_facts(value: float, high: float, facts: int, limit: float) -> str:
    """The margin shrinks with the root of the number of facts; with no hit at all, with the number itself."""
    if value >= limit or high >= 1:
        return ""
    shrink = (high - value) / (limit - value)
    return (
        f" At this rate, about {math.ceil(facts * (shrink ** (2 if value else 1) - 1)) + 1} more facts would settle it."
    )
