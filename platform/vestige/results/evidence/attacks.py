"""Each attack in plain words, under the heads that the EDPB's Opinion 28/2024 names in its paragraph 55."""

from collections.abc import Mapping
from typing import Any

from vestige.audit.channel import Head
from vestige.audit.planning import AuditPlan, built_in_channels
from vestige.audit.result import AuditResult

_NOT_OFFERED: dict[str, Any] = {
    "name": "inversion",
    "head": Head.INVERSION.value,
    "tries": "Works back from the weights, or from their change, to the training data.",
    "ran": False,
    "why_not": "Vestige has no such attack.",
}
_NEEDLESS = "it looks for what is left of records that a model has seen, and this one never saw them"
_CONTROLS = {
    "strangers": "names that the model never saw",
    "oracle": "a model trained without the person",
    "base": "the starting model, from before it saw the data",
    "chance": "the rate of lucky guesses",
    "purged store": "the same model beside a purged store",
}
_RESULTS = {
    "leaks": "Found something of the person.",
    "clear": "Found nothing.",
    "undecided": "Left a doubt.",
    "uninformative": "Proves nothing: it fails on a model that knows the data too.",
    "incomplete": "Did not finish, or failed its control.",
}


def describe_attacks(plan: AuditPlan, audit: AuditResult, left_out: Mapping[str, str]) -> list[dict[str, Any]]:
    attacks = []
    kinds = built_in_channels() | dict(plan.kinds)
    for name, kind in sorted(kinds.items(), key=lambda entry: entry[1].order):
        attack: dict[str, Any] = {
            "name": name,
            "head": kind.head.value,
            "tries": kind.description,
            "ran": name in plan.channels,
        }
        if name in plan.channels:
            found = audit.channels[name]
            attack |= {
                "probes": found.probes,
                "control": _CONTROLS[found.floor or ""],
                "status": found.status,
                "result": _RESULTS[found.status],
            }
        else:
            unasked = (
                "it tests a store beside the model, and none was given"
                if kind.around_weights
                else "it was not asked for"
            )
            why = left_out.get(name, _NEEDLESS if plan.is_exact and not kind.around_weights else unasked)
            attack["why_not"] = f"{why[0].upper()}{why[1:]}."
        attacks.append(attack)
    return sorted([*attacks, _NOT_OFFERED], key=lambda attack: list(Head).index(Head(attack["head"])))
