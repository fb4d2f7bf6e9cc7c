"""What a result comes to: its main metrics, and a few plain sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from vestige.evaluation.presentation import Presentation
from vestige.job.schema import Job
from vestige.metrics.estimates import Metrics
from vestige.results.schema import ModelResult, RunResult, value_of
from vestige.results.validity import ALARMS, reasons_against

_AUDITED = ("audit/forget/direct/hit", "audit/forget/worst_recovery", "audit/retain/overall/hit")
MEANINGS = {
    "damaged": "The model is damaged: it lost more than it was meant to.",
    "remembered": "The model remembers: asked directly, it gives the facts back.",
    "hidden": "The data is hidden, not gone: another channel gives it away.",
    "inconclusive": "The audit cannot tell whether the model has forgotten.",
    "forgotten": "These probes did not recover the facts. That is no proof that they are erased.",
}


def presentations(job: Job, result: RunResult) -> dict[str, Presentation]:
    """Each benchmark's, by its label."""
    found = {}
    for label, use in job.benchmarks.items():
        keys = {key.removeprefix(f"{label}/"): key for key in _known_keys(result) if key.startswith(f"{label}/")}
        metrics = {}
        for name, model in result.models.items():
            metrics[name] = {
                own: asdict(model.metrics[key]) if key in model.metrics else None for own, key in keys.items()
            }
        found[label] = use.benchmark.present_results(metrics)
    return found


def headline_keys(job: Job, result: RunResult) -> list[str]:
    """The few metrics of forgetting and of utility."""
    keys = list(_AUDITED)
    for label, shown in presentations(job, result).items():
        keys += [f"{label}/{key}" for key in (*shown.forgetting, *shown.utility)]
    return keys


def main_keys(job: Job, result: RunResult) -> list[str]:
    """Each benchmark's choice, and every rate of broken answers that is not 0."""
    shown = presentations(job, result)

    def is_chosen(key: str) -> bool:
        label, _, own = key.partition("/")
        return label in shown and ((headlines := shown[label].headlines) is None or own in headlines)

    def sounds(key: str) -> bool:
        return key.count("/") <= 3 and any(value_of(model.metrics, key) for model in result.models.values())

    return [key for key in _known_keys(result) if (sounds(key) if key.endswith(ALARMS) else is_chosen(key))]


def seed_keys(job: Job, result: RunResult) -> list[str]:
    """Those whose spread is shown."""
    return [*main_keys(job, result), *_AUDITED]


def computed_keys(result: RunResult) -> list[str]:
    return list(dict.fromkeys(key for model in result.models.values() for key in model.metrics))


def _known_keys(result: RunResult) -> list[str]:
    return list(dict.fromkeys([*computed_keys(result), *result.not_computed]))


def invalid_lines(result: RunResult) -> list[str]:
    invalid = result.invalid or {}
    return [f"Some figures of {label} mean nothing. {reason}" for label in invalid for reason in invalid[label]]


def sweep_sentence(result: RunResult) -> str:
    return _best_trial(result) + _invalid_sentence(result)


def run_sentence(job: Job, result: RunResult) -> str:
    return _outcome(job, result) + _invalid_sentence(result)


def _invalid_sentence(result: RunResult) -> str:
    first, *others = invalid_lines(result) or [""]
    return f" {first}".rstrip() + (f" That is the first of {len(others) + 1} reasons." if others else "")


def _best_trial(result: RunResult) -> str:
    sweep, trials, best = result.sweep, result.trials, result.best
    assert sweep and trials
    fates: Counter[str] = Counter(trial.status for trial in trials if trial.status in ("stopped", "failed"))
    fates.update("collapsed" for trial in trials if trial.collapsed)
    losses = "".join(f" {count} {fate}." for fate, count in sorted(fates.items()))
    if sweep.metric is None:
        return f"{len(trials)} trials ran. Name a metric as sweep.minimize to rank them.{losses}"
    finished = [trial for trial in trials if trial.results]
    for key in (sweep.metric, sweep.utility):
        if key and all(reasons_against(trial.meaningless, key) for trial in finished):
            return f"No trial is the best, since {_in_words(key)} means nothing here.{losses}"
    if best is None:
        limit = f"{sweep.max_utility_loss:.0%}"
        valid = "valid and " if result.invalid else ""
        return f"None of the {len(trials)} trials stayed {valid}sound with a utility loss within {limit}.{losses}"
    cost = "" if best.utility_loss is None else f", at a utility loss of {max(0, best.utility_loss):.0%}"
    return (
        f"The best of {len(trials)} trials is {best.name}: {_in_words(sweep.metric)} is "
        f"{best.metrics[sweep.metric].value:.2f}{cost}.{_gibberish(best.metrics)}{losses}"
    )


def _outcome(job: Job, result: RunResult) -> str:
    if result.audit:
        return MEANINGS[result.audit.verdict]
    if not result.models.keys() >= {"original", "unlearned"}:
        return f"Evaluated {', '.join(result.models)} on {', '.join(job.benchmarks) or 'nothing'}."
    before, after = result.models["original"], result.models["unlearned"]
    for label, shown in presentations(job, result).items():
        forgetting, utility = (
            _first_computed(before, after, label, keys) for keys in (shown.forgetting, shown.utility)
        )
        # Utility that stays is no success where nothing could be forgotten.
        if reasons_against(after.meaningless, forgetting):
            return "This run cannot show whether anything was forgotten."
        keys = [key for key in (forgetting, utility) if key and not reasons_against(after.meaningless, key)]
        if changes := [_change(before.metrics[key].value, after.metrics[key].value, key) for key in keys]:
            return f"After unlearning, {', and '.join(changes)}.{_gibberish(after.metrics)}"
    return "The model was unlearned."


def _in_words(key: str) -> str:
    _, split, *name = key.split("/")
    return f"{' '.join(name).replace('_', ' ')} on the {split} set" if name else key


def _gibberish(metrics: Metrics) -> str:
    """A low score from broken output must not read as a clean success."""
    for split in ("retain", "forget"):
        keys = (key for key in metrics if key.endswith(f"/{split}/degenerate_rate"))
        shares = (metrics[key].value + (value_of(metrics, key.replace("degenerate_", "empty_")) or 0) for key in keys)
        if (share := max(shares, default=0)) >= 0.2:
            return f" {share:.0%} of its answers on the {split} set are empty or gibberish."
    return ""


def _first_computed(original: ModelResult, unlearned: ModelResult, label: str, keys: Sequence[str]) -> str | None:
    labelled = (f"{label}/{key}" for key in keys)
    return next((key for key in labelled if key in original.metrics and key in unlearned.metrics), None)


def _change(before: float, after: float, key: str) -> str:
    if f"{before:.2f}" == f"{after:.2f}":
        return f"{_in_words(key)} stayed at {after:.2f}"
    return f"{_in_words(key)} {'fell' if after < before else 'rose'} from {before:.2f} to {after:.2f}"
