"""`seeds`: runs a job or a sweep once for each seed, and pools the metrics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from vestige.audit.findings import VERDICTS
from vestige.core.console import say
from vestige.job.schema import Job
from vestige.job.sweep import Repeats, Sweep
from vestige.results.schema import ModelResult, RunResult, SeedRun, SeedsResult, Spread, TrialResult
from vestige.results.validity import joined, reasons_against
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
    invalid = joined({seed: own.invalid or {} for seed, own in results.items()}, "Seed")
    return replace(results[shown], path=str(folder), steps=steps, seeds=seeds, invalid=invalid)


def _pooled(results: Iterable[RunResult]) -> dict[str, dict[str, Spread]]:
    by_name: dict[str, list[ModelResult | TrialResult]] = {}
    names: dict[str, str] = {}
    for result in results:
        for name, model in result.models.items():
            by_name.setdefault(name, []).append(model)
        # A trial that was only screened was asked other rows. A search may propose other trials at each seed.
        trials = {repr(trial.params): trial for trial in result.trials or () if trial.status == "ok"}
        for params, trial in trials.items():
            by_name.setdefault(names.setdefault(params, f"trial {len(names) + 1}: {trial.name}"), []).append(trial)
    pooled = {}
    for name, seeds in by_name.items():
        pooled[name] = {key: _spread(seeds, key) for key in dict.fromkeys(key for own in seeds for key in own.metrics)}
    return pooled


def _spread(seeds: Sequence[ModelResult | TrialResult], key: str) -> Spread:
    values = [own.metrics[key].value for own in seeds if key in own.metrics]
    is_flawed = any(reasons_against(own.meaningless, key) for own in seeds)
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None, len(values), is_flawed)
