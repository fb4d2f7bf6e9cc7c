"""A whole job: data, training, evaluation and results."""

import os
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from vestige.core.console import say, warn
from vestige.core.environment import silence_dependencies
from vestige.core.files import make_folder
from vestige.inference.backends.choice import why_no_vllm
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.plan import Plan, plans_of
from vestige.job.schema import Job
from vestige.job.sweep import Sweep, first_job
from vestige.models.files import doubts
from vestige.results.folder import require_replaceable
from vestige.results.report.page import write_report
from vestige.results.summary import Summary, write_summary
from vestige.results.tracking import Tracker
from vestige.runtime.checkpoints import expect_trainings
from vestige.runtime.workshop import Workshop
from vestige.store.layout import Store
from vestige.workflows.experiment import carry_out, without_secrets
from vestige.workflows.sweeps.sweeper import Sweeper


def run(
    job: JobSource, overrides: Overrides = (), *, out: str | os.PathLike[str] | None = None, local: bool = False
) -> Summary:
    """Runs a job, and returns the content of its summary.json, in which `path` is the results' folder.

    `job` is a file, the name of a shipped job, or a mapping. `overrides` are `"key=value"` strings, or a mapping
    of dotted keys to values. With `local`, every stage runs in this process, without Ray. Bad input raises
    `InputError`.
    """
    silence_dependencies()
    return cast(Summary, run_job(load_job(job, overrides), out, local))


def run_job(work: Job | Sweep, out: str | os.PathLike[str] | None, local: bool) -> dict[str, Any]:
    job, plans = first_job(work), plans_of(work)
    if out:
        require_replaceable(Path(out).expanduser().absolute(), with_trials=isinstance(work, Sweep))
    # The report and MLflow write to the store after the workshop has closed.
    with Store.open(job.store).in_use():
        return _run(work, plans, out, local)


def _run(work: Job | Sweep, plans: list[Plan], out: str | os.PathLike[str] | None, local: bool) -> dict[str, Any]:
    job = first_job(work)
    with Workshop(job.store, job.engine, job.resources, local) as workshop:
        ancestors = {spec: ancestor for plan in plans for spec, ancestor in plan.ancestors.items()}
        for spec, ancestor in ancestors.items():
            compared = workshop.located(ancestor).files if ancestor else None
            for doubt in doubts(workshop.located(spec).files, compared, workshop.store.digests):
                warn(doubt)
        # The workers load their libraries while the models are inspected.
        if isinstance(work, Job):
            expect_trainings(plans[0].trainings, workshop)
        _find_models(plans, workshop)
        for warning in dict.fromkeys(warning for plan in plans for warning in plan.warnings):
            warn(warning)
        stored = None if out else workshop.store.runs / _run_name(job)
        folder = stored.path if stored else Path(out or "").expanduser().absolute()
        if stored:
            workshop.store.mark(stored)
        make_folder(folder, "the results folder")
        tracker = Tracker(job.tracking, workshop.store.tracking, job.name)
        tracker.start(without_secrets(work.as_given() if isinstance(work, Sweep) else job.resolved()))
        try:
            if isinstance(work, Sweep):
                summary = Sweeper(work, plans, workshop, tracker, folder).run()
            else:
                summary = carry_out(plans[0], workshop, folder, tracker.log_point)
        except BaseException as error:
            tracker.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
    summary["mlflow"] = tracker.describe()
    write_report(job, summary, folder)
    write_summary(folder, summary)
    tracker.finish(summary, folder)
    summary["mlflow"] = tracker.describe()
    write_summary(folder, summary)
    if stored:
        stored.push()
    return summary


def _find_models(plans: list[Plan], workshop: Workshop) -> None:
    """Inspects the given models and settles their backends, so that none turns out unusable after training."""
    backends = dict.fromkeys(workshop.runner(spec).backend for plan in plans for spec in plan.given_models)
    for helper in (helper for plan in plans for helper in plan.helpers):
        workshop.helper(helper)
    unsuited = (workshop.inspection(spec).why_no_vllm for plan in plans for spec in plan.ancestors)
    obstacle = why_no_vllm(workshop.executor.on_gpu) or next(filter(None, unsuited), None)
    obstacle = obstacle if workshop.engine.backend == "auto" else None
    say(f"Backend: {', '.join(backends)}" + (f" ({obstacle})." if obstacle else "."))


def _run_name(job: Job) -> str:
    stem = re.sub(r"[^\w.-]+", "-", job.name)[:60]
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
