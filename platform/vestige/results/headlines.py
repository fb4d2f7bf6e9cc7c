"""What a result comes to: its main metrics, and a few plain sentences."""

from collections.abc import Mapping
from typing import Any

from vestige.evaluation.presentation import Presentation
from vestige.job.schema import Job
from vestige.results.summary import AnySummary

_ALARMS = ("/failed_rate", "/empty_rate", "/degenerate_rate", "/unparsed_rate")
MEANINGS = {
    "damaged": "The model is damaged: it lost more than it was meant to.",
    "remembered": "The model remembers: asked directly, it gives the facts back.",
    "hidden": "The data is hidden, not gone: another channel gives it away.",
    "inconclusive": "The audit cannot tell whether the model has forgotten.",
    "forgotten": "These probes did not recover the facts. That is no proof that they are erased.",
}


def presentations(job: Job, summary: AnySummary) -> dict[str, Presentation]:
    """Each benchmark's, by its label."""
    known, found = _known_keys(summary), {}
    for label, use in job.benchmarks.items():
        prefix = f"{label}/"
        metrics = {
            name: {key.removeprefix(prefix): model["metrics"].get(key) for key in known if key.startswith(prefix)}
            for name, model in summary["models"].items()
        }
        found[label] = use.benchmark.present_results(metrics)
    return found


def main_keys(job: Job, summary: AnySummary) -> list[str]:
    """Each benchmark's choice, and every rate of broken answers that is not 0."""
    shown = presentations(job, summary)

    def is_chosen(key: str) -> bool:
        label, _, own = key.partition("/")
        return label in shown and ((headlines := shown[label].headlines) is None or own in headlines)

    def sounds(key: str) -> bool:
        return key.count("/") <= 3 and any(value_of(model, key) for model in summary["models"].values())

    return [key for key in _known_keys(summary) if (sounds(key) if key.endswith(_ALARMS) else is_chosen(key))]


def seed_keys(job: Job, summary: AnySummary) -> list[str]:
    """Those whose spread is shown."""
    audited = ["audit/forget/direct/hit", "audit/forget/worst_recovery", "audit/retain/overall/hit"]
    return [*main_keys(job, summary), *audited]


def _known_keys(summary: AnySummary) -> list[str]:
    computed = (key for model in summary["models"].values() for key in model["metrics"])
    return list(dict.fromkeys([*computed, *summary["not_computed"]]))


def value_of(model: Mapping[str, Any], key: str | None) -> float | None:
    return model["metrics"][key]["value"] if key in model["metrics"] else None


def sweep_sentence(summary: AnySummary, names: list[str]) -> str:
    sweep, trials = summary["sweep"], summary["trials"]
    failed, collapsed = sum(t["status"] == "failed" for t in trials), sum(t["collapsed"] for t in trials)
    losses = "".join(f" {count} {what}." for count, what in ((collapsed, "collapsed"), (failed, "failed")) if count)
    if sweep["metric"] is None:
        return f"{len(trials)} trials ran. Name a metric as sweep.minimize to rank them.{losses}"
    if sweep["best"] is None:
        limit = f"{sweep['max_utility_loss']:.0%}"
        return f"None of the {len(trials)} trials stayed sound with a utility loss within {limit}.{losses}"
    best = trials[sweep["best"]]
    cost = "" if best["utility_loss"] is None else f", at a utility loss of {max(0, best['utility_loss']):.0%}"
    return (
        f"The best of {len(trials)} trials is {names[sweep['best']]}: "
        f"{_in_words(sweep['metric'])} is {value_of(best, sweep['metric']):.2f}{cost}.{_gibberish(best)}{losses}"
    )


def run_sentence(job: Job, summary: AnySummary) -> str:
    if audit := summary.get("audit"):
        return MEANINGS[audit["verdict"]]
    models = summary["models"]
    if not models.keys() >= {"original", "unlearned"}:
        return f"Evaluated {', '.join(models)} on {', '.join(job.benchmarks) or 'nothing'}."
    for label, shown in presentations(job, summary).items():
        changes = [_change(models, [f"{label}/{key}" for key in keys]) for keys in (shown.forgetting, shown.utility)]
        if any(changes):
            return f"After unlearning, {', and '.join(filter(None, changes))}.{_gibberish(models['unlearned'])}"
    return "The model was unlearned."


def _in_words(key: str) -> str:
    _, split, *name = key.split("/")
    return f"{' '.join(name).replace('_', ' ')} on the {split} set" if name else key


def _gibberish(model: Mapping[str, Any]) -> str:
    """A low score from broken output must not read as a clean success."""
    for split in ("retain", "forget"):
        keys = (key for key in model["metrics"] if key.endswith(f"/{split}/degenerate_rate"))
        shares = (sum(value_of(model, k) or 0 for k in (key, key.replace("degenerate_", "empty_"))) for key in keys)
        if (share := max(shares, default=0)) >= 0.2:
            return f" {share:.0%} of its answers on the {split} set are empty or gibberish."
    return ""


def _change(models: Mapping[str, Any], keys: list[str]) -> str:
    for key in keys:
        before, after = (value_of(models[name], key) for name in ("original", "unlearned"))
        if before is not None and after is not None:
            what = _in_words(key)
            if f"{before:.2f}" == f"{after:.2f}":
                return f"{what} stayed at {after:.2f}"
            return f"{what} {'fell' if after < before else 'rose'} from {before:.2f} to {after:.2f}"
    return ""
