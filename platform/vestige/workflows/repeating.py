"""`seeds`: runs a job or a sweep once for each seed, and pools the metrics."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from vestige.audit.findings import VERDICTS
from vestige.core.console import say
from vestige.job.schema import Job
from vestige.job.sweep import Repeats, Sweep
from vestige.results.schema import RunResult, SeedRun, SeedsResult, Spread
from vestige.workflows.experiment import write_job


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / "seeds" / str(seed)


def repeat(repeats: Repeats, folder: Path, run: Callable[[Job | Sweep, Path], RunResult]) -> RunResult:
    """The rest of the result is that of the seed with the worst verdict, or else of the first."""
    results, runs, steps = {}, [], []
    for number, (seed, work) in enumerate(repeats.by_seed.items(), 1):
        say(f"Seed {seed}, {number} of {len(repeats.by_seed)}")
        results[seed] = own = run(work, seed_folder(folder, seed))
        runs.append(SeedRun(seed, own.path, own.mlflow.run_id if own.mlflow else None, own.verdict))
        steps += [replace(step, name=f"seed {seed}/{step.name}") for step in own.steps]
    write_job(repeats.given, folder)
    shown = min(results, key=lambda seed: (None, *VERDICTS).index(results[seed].verdict))
    seeds = SeedsResult(runs, shown, _pooled(results.values()))
    return replace(results[shown], path=str(folder), steps=steps, seeds=seeds)


def _pooled(results: Iterable[RunResult]) -> dict[str, dict[str, Spread]]:
    values: dict[str, dict[str, list[float]]] = {}
    names: dict[str, str] = {}
    for result in results:
        models = {name: model.metrics for name, model in result.models.items()}
        # A trial that was only screened was asked other rows. A search may propose other trials at each seed.
        for trial in (trial for trial in result.trials or () if trial.status == "ok"):
            models[names.setdefault(repr(trial.params), f"trial {len(names) + 1}: {trial.name}")] = trial.metrics
        for name, metrics in models.items():
            own = values.setdefault(name, {})
            for key, measured in metrics.items():
                own.setdefault(key, []).append(measured.value)
    return {name: {key: _spread(each) for key, each in own.items()} for name, own in values.items()}


def _spread(values: list[float]) -> Spread:
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None, len(values))
