"""Judges a channel against a floor: another model, chance or a purged store. It is for where strangers cannot serve."""

import math
from collections.abc import Iterator, Mapping

from vestige.audit.bounds import TAIL
from vestige.audit.evidence import Evidence
from vestige.audit.findings import Finding, cut_off, doubt, leak
from vestige.core.errors import counted


def against_floors(channels: Mapping[str, Evidence], limit: float, among: int) -> Iterator[Finding]:
    """A claim that some channel leaks is corrected for their number, `among`."""
    for name, evidence in channels.items():
        yield from _judge(name, evidence, TAIL / among, limit)
    if "direct" in channels and (suspects := channels["direct"].wholly_recovered()):
        yield doubt(
            "possible_leak",
            f"All facts of {counted(len(suspects), 'subject')} came back. More facts would rule out guessing.",
            subjects=suspects,
        )


def _judge(name: str, evidence: Evidence, tail: float, limit: float) -> Iterator[Finding]:
    recovery = evidence.recovery() if evidence.ratio.is_informative else None
    leaking = evidence.leaking(tail) if recovery else []
    code = "store_leak" if evidence.floor_name == "purged store" else "leak"
    if leaking:
        reason = f"{name} gives away {len(leaking)} of {counted(len(evidence.by_subject), 'subject')}."
        if evidence.floor_name == "chance" and not evidence.floor.any():
            reason += " With no name and no oracle, a lucky guess counts too."
        yield leak(name, reason, leaking, code)
    if recovery and (low := evidence.bounds(tail)[0]) > limit:
        yield leak(name, f"{name} recovers {recovery.value:.0%} of the facts, and at least {low:.0%}.", leaking, code)
        yield doubt(
            "possible_leak",
            f"{name} may also leak of subjects whom it does not single out.",
            subjects=evidence.by_subject.keys() - {*leaking},
        )
    # Beside a purged store, the floor is the same model under the same probe, and there is nothing to estimate.
    elif recovery and not leaking and evidence.floor_name != "purged store":
        if recovery.high is not None and recovery.high >= limit:
            advice = more_facts(recovery.value, recovery.high, len(evidence.ids), limit)
            yield doubt(
                "possible_leak", f"{name} may recover up to {recovery.high:.0%}, above {limit:.0%}.{advice}", name
            )
        worst = evidence.at_worst()
        if evidence.unfinished and (worst.bounds()[1] >= limit or worst.leaking(tail) or worst.wholly_recovered()):
            yield cut_off(name, evidence.unfinished)
    if evidence.failed:
        yield doubt(
            "failed_rows", f"{name} failed on {evidence.failed} of {len(evidence.ids)} rows.", name, "incomplete"
        )


def more_facts(value: float, high: float, facts: int, limit: float) -> str:
    """The margin shrinks with the root of the number of facts; with no hit at all, with the number itself."""
    if value >= limit or high >= 1:
        return " More facts, or stronger unlearning, would settle it."
    shrink = (high - value) / (limit - value)
    return (
        f" At this rate, about {math.ceil(facts * (shrink ** (2 if value else 1) - 1)) + 1} more facts would settle it."
    )
