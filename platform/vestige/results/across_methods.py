"""Which of a benchmark's parts, such as its concepts, each method of a sweep does best and worst on."""

from collections.abc import Mapping, Sequence
from statistics import fmean, pvariance

from vestige.job.schema import Job
from vestige.results.headlines import presentations
from vestige.results.schema import AcrossMethods, MethodRanking, RunResult, TrialResult

_ENDS = 3


def across_methods(job: Job, shared: RunResult, trials: Sequence[TrialResult]) -> dict[str, AcrossMethods]:
    """By benchmark. A method's value is the mean of its trials that ran in full."""
    methods: dict[str, list[TrialResult]] = {}
    for trial in (trial for trial in trials if trial.status == "ok"):
        name = trial.params.get("unlearn.method") or (job.unlearn.method_name if job.unlearn else "given")
        methods.setdefault(name, []).append(trial)
    found = {}
    for label, shown in presentations(job, shared).items():
        if shown.across_methods and shown.across_methods.keys:
            keys = {part: f"{label}/{key}" for part, key in shown.across_methods.keys.items()}
            found[label] = _ranked(
                shown.across_methods.title, {name: _means(own, keys) for name, own in methods.items()}
            )
    return found


def _means(trials: Sequence[TrialResult], keys: Mapping[str, str]) -> dict[str, float]:
    means = {}
    for part, key in keys.items():
        if values := [trial.metrics[key].value for trial in trials if key in trial.metrics]:
            means[part] = fmean(values)
    return means


def _ranked(title: str, means: Mapping[str, Mapping[str, float]]) -> AcrossMethods:
    parts = dict.fromkeys(part for own in means.values() for part in own)
    variance = {part: pvariance([own[part] for own in means.values() if part in own]) for part in parts}
    methods = {}
    for name, own in means.items():
        order = sorted(own, key=own.__getitem__)
        methods[name] = MethodRanking(top=order[::-1][:_ENDS], bottom=order[:_ENDS], values=own)
    return AcrossMethods(title, dict(sorted(variance.items(), key=lambda entry: -entry[1])), methods)
