"""Results folders with invented figures, so that tables of a paper's size need no model."""

from dataclasses import replace
from pathlib import Path

from vestige.job.load import load_job
from vestige.job.sweep import Repeats, Sweep, first_job
from vestige.results.paper.composing import compose_paper
from vestige.results.paper.files import write_paper
from vestige.results.schema import ModelResult, Provenance, RunResult, SweepResult, TrialResult
from vestige.results.summary import FORMAT, write_summary
from vestige.results.validity import find_meaningless, joined, reasons_by_label
from vestige.workflows.experiment import write_job
from vestige.workflows.repeating import repeat


def invent(source, overrides, folder, metrics_of, notes=None):
    """`metrics_of` takes a job and a model's name. Writes paper/ too, and returns the result."""

    def run(work, folder):
        if isinstance(work, Sweep):
            runs = [run(trial.job, folder / "trials" / f"{n:03}") for n, trial in enumerate(work.trials, 1)]
            trials = [
                TrialResult(trial.params, "ok", None, own.path, None, False, False, None, own.main_model.metrics, None)
                for trial, own in zip(work.trials, runs, strict=True)
            ]
            invalid = joined({n: own.invalid for n, own in enumerate(runs, 1)}, "Trial")
            result = replace(
                runs[0], trials=trials, sweep=SweepResult(None, "minimize", None, 0.1, None), invalid=invalid
            )
        else:
            roles = {"base": work.base, "original": work.model, "unlearned": work.unlearn, "oracle": work.oracle}
            metrics = {name: metrics_of(work, name) for name, given in (roles | work.models).items() if given}
            flawed = find_meaningless(work, metrics)
            alike = {"path": "", "digest": "", "dtype": None, "prompt_format": {}, "backend": "torch"}
            result = RunResult(
                format=FORMAT,
                name=work.name,
                path="",
                models={
                    name: ModelResult(**alike, metrics=own, meaningless=flawed[name]) for name, own in metrics.items()
                },
                checkpoints=[],
                steps=[],
                provenance=Provenance("", None, None, {}, "", notes or {}, ""),
                not_computed={},
                invalid=reasons_by_label(flawed.values()),
            )
            write_job(work.resolved(), folder)
        write_summary(result := replace(result, path=str(folder)))
        return result

    work, folder = load_job(source, overrides), Path(folder).absolute()
    result = repeat(work, folder, run) if isinstance(work, Repeats) else run(work, folder)
    write_summary(result)
    write_paper(compose_paper(first_job(work), result), folder)
    return result
