"""`seeds`: runs a job or a sweep once for each seed, and pools the metrics."""

from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vestige.audit.findings import VERDICTS
from vestige.core.console import say
from vestige.job.schema import Job
from vestige.job.sweep import Repeats, Sweep, trial_name
from vestige.results.summary import verdict_of
from vestige.workflows.experiment import write_job


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / "seeds" / str(seed)


def repeat(repeats: Repeats, folder: Path, run: Callable[[Job | Sweep, Path], dict[str, Any]]) -> dict[str, Any]:
    """The rest of the summary is that of the seed with the worst verdict, or else of the first."""
    summaries = {}
    for number, (seed, work) in enumerate(repeats.by_seed.items(), 1):
        say(f"Seed {seed}, {number} of {len(repeats.by_seed)}")
        summaries[seed] = run(work, seed_folder(folder, seed))
    write_job(repeats.given, folder)
    shown = min(summaries, key=lambda seed: (None, *VERDICTS).index(verdict_of(summaries[seed])))
    runs = [
        {"seed": seed, "results": own["path"], "run_id": own["mlflow"]["run_id"], "verdict": verdict_of(own)}
        for seed, own in summaries.items()
    ]
    return summaries[shown] | {
        "path": str(folder),
        "steps": [step | {"name": f"seed {n}/{step['name']}"} for n, own in summaries.items() for step in own["steps"]],
        "seeds": {"runs": runs, "shown": shown, "metrics": _pooled(list(summaries.values()))},
    }


def _pooled(summaries: list[dict[str, Any]]) -> dict[str, dict[str, dict[str, Any]]]:
    values: dict[str, dict[str, list[float]]] = {}
    names: dict[str, str] = {}
    for summary in summaries:
        models: dict[str, Mapping[str, Any]] = dict(summary["models"])
        # A trial that was only screened was asked other rows. A search may propose other trials at each seed.
        for trial in (trial for trial in summary.get("trials", ()) if trial["status"] == "ok"):
            name = f"trial {len(names) + 1}: {trial_name(trial['params'])}"
            models[names.setdefault(repr(trial["params"]), name)] = trial
        for name, model in models.items():
            for key, estimate in model["metrics"].items():
                values.setdefault(name, {}).setdefault(key, []).append(estimate["value"])
    return {name: {key: _spread(each) for key, each in own.items()} for name, own in values.items()}


def _spread(values: list[float]) -> dict[str, Any]:
    return {"mean": fmean(values), "sd": stdev(values) if len(values) > 1 else None, "n": len(values)}
