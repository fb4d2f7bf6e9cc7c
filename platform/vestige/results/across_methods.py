"""Which of a benchmark's parts, such as its concepts, each method of a sweep does best and worst on."""

from collections.abc import Mapping
from statistics import fmean, pvariance
from typing import Any

from vestige.job.schema import Job
from vestige.results.headlines import presentations, value_of

_ENDS = 3


def across_methods(job: Job, summary: Mapping[str, Any]) -> dict[str, Any]:
    """By benchmark. A method's value is the mean of its trials that ran in full."""
    methods: dict[str, list[Any]] = {}
    for trial in (trial for trial in summary["trials"] if trial["status"] == "ok"):
        name = trial["params"].get("unlearn.method") or (job.unlearn.method_name if job.unlearn else "given")
        methods.setdefault(name, []).append(trial)
    found = {}
    for label, shown in presentations(job, summary).items():
        if shown.across_methods and shown.across_methods.keys:
            keys = {part: f"{label}/{key}" for part, key in shown.across_methods.keys.items()}
            means = {name: _means(trials, keys) for name, trials in methods.items()}
            found[label] = {"title": shown.across_methods.title, **_ranked(means)}
    return found


def _means(trials: list[Any], keys: Mapping[str, str]) -> dict[str, float]:
    values = {part: [value_of(trial, key) for trial in trials] for part, key in keys.items()}
    return {part: fmean(known) for part, own in values.items() if (known := [v for v in own if v is not None])}


def _ranked(means: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    parts = dict.fromkeys(part for own in means.values() for part in own)
    variance = {part: pvariance([own[part] for own in means.values() if part in own]) for part in parts}
    orders = {name: sorted(own, key=own.__getitem__) for name, own in means.items()}
    return {
        "variance": dict(sorted(variance.items(), key=lambda entry: -entry[1])),
        "methods": {
            name: {"top": order[::-1][:_ENDS], "bottom": order[:_ENDS], "values": means[name]}
            for name, order in orders.items()
        },
    }
