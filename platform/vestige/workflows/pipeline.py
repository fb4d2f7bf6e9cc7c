"""A whole job: data, training, evaluation and results."""

import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from vestige.core.console import say, warn
from vestige.core.environment import silence_dependencies
from vestige.core.errors import require, some
from vestige.core.files import make_folder
from vestige.data.rows import Dataset
from vestige.inference.backends.choice import why_no_vllm
from vestige.inference.runners import LocalModel
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.plan import Plan, plans_of
from vestige.job.schema import Job
from vestige.job.sweep import Repeats, Sweep, first_job, first_work
from vestige.models.files import doubts
from vestige.models.sizes import least_serving_bytes
from vestige.results.folder import JOB_FILE, remove_evidence, require_replaceable
from vestige.results.report.page import write_report
from vestige.results.summary import NAME, Summary, write_summary
from vestige.results.tracking import Tracker
from vestige.runtime.checkpoints import expect_trainings
from vestige.runtime.context import RunContext
from vestige.store.layout import Store
from vestige.store.paths import StorePath
from vestige.workflows.attesting import attest
from vestige.workflows.experiment import run_plan, without_secrets, write_job
from vestige.workflows.notebooks import for_display, tables_as_files
from vestige.workflows.repeating import repeat, seed_folder
from vestige.workflows.searching import search_and_audit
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
    with tables_as_files(job, overrides) as (job, overrides):
        return cast(Summary, for_display(run_job(load_job(job, overrides), out, local)))


def run_job(
    work: Job | Sweep | Repeats, out: str | os.PathLike[str] | None, local: bool, command: Sequence[str] = ()
) -> dict[str, Any]:
    """`command` is the one that wrote the job."""
    plans, job = plans_of(work), first_job(work)
    if out:
        folder, is_sweep = Path(out).expanduser().absolute(), isinstance(first_work(work), Sweep)
        for each in [
            folder,
            *(seed_folder(folder, seed) for seed in (work.by_seed if isinstance(work, Repeats) else ())),
        ]:
            require_replaceable(each, is_sweep, with_evidence=bool(job.audit))
    # The report and MLflow write to the store after the context has closed.
    with (store := Store.open(job.store)).in_use():
        if isinstance(work, Repeats):
            return _run_seeds(work, plans[0].loaded, store, out, local)
        return _run(work, plans, out, local, command)


def _run_seeds(
    repeats: Repeats, loaded: dict[str, Dataset], store: Store, out: str | os.PathLike[str] | None, local: bool
) -> dict[str, Any]:
    job = first_job(repeats)
    folder, stored = _results_folder(job, store, out)
    (folder / NAME).unlink(missing_ok=True)
    remove_evidence(folder)
    with _tracked(job, store, repeats.given) as tracker:
        summary = repeat(
            repeats, folder, lambda work, own: _run(work, plans_of(work, loaded), own, local, (), tracker.run_id)
        )
    write_report(job, summary, folder)
    return _finish(summary, tracker, folder, stored)


def _results_folder(job: Job, store: Store, out: str | os.PathLike[str] | None) -> tuple[Path, StorePath | None]:
    """Also its place in the store, if it has one."""
    stored = None if out else store.runs / _run_name(job)
    folder = stored.path if stored else Path(out or "").expanduser().absolute()
    if stored:
        store.mark(stored)
    make_folder(folder, "the results folder")
    return folder, stored


@contextmanager
def _tracked(job: Job, store: Store, sections: Mapping[str, Any], parent: str | None = None) -> Iterator[Tracker]:
    tracker = Tracker(job.tracking, store.tracking, job.name, job.request is not None)
    tracker.start(without_secrets(sections), parent)
    try:
        yield tracker
    except BaseException as error:
        tracker.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
        raise


def _run(
    work: Job | Sweep,
    plans: list[Plan],
    out: str | os.PathLike[str] | None,
    local: bool,
    command: Sequence[str],
    parent_run: str | None = None,
) -> dict[str, Any]:
    job, started = first_job(work), datetime.now(UTC)
    with RunContext(job.store, job.engine, job.resources, local) as context:
        ancestors = {spec: ancestor for plan in plans for spec, ancestor in plan.ancestors.items()}
        for spec, ancestor in ancestors.items():
            compared = context.located(ancestor).files if ancestor else None
            for doubt in doubts(context.located(spec).files, compared, context.store.digests):
                warn(doubt)
        # The workers load their libraries while the models are inspected.
        if isinstance(work, Job):
            expect_trainings(plans[0].trainings, context)
        _find_models(plans, context)
        for warning in dict.fromkeys(warning for plan in plans for warning in plan.warnings):
            warn(warning)
        folder, stored = _results_folder(job, context.store, out)
        sections = work.as_given() if isinstance(work, Sweep) else job.resolved()
        if command and not (folder / JOB_FILE).exists():
            write_job(sections, folder)
        with _tracked(job, context.store, sections, parent_run) as tracker:
            if isinstance(work, Sweep):
                summary = Sweeper(work, plans, context, tracker, folder).run()
            elif job.unlearn and job.unlearn.is_search:
                summary = search_and_audit(plans[0], context, tracker, folder)
            else:
                summary = run_plan(plans[0], context, folder, tracker.log_point)
            privacy = attest(plans[0], summary, context, started) if "audit" in summary else None
    write_report(job, summary, folder, command)
    if privacy and job.request is not None:
        summary["audit"] = privacy.masked(summary["audit"])
        if renamed := [f"{subject} is {shown}" for subject, shown in privacy.ids.items() if shown != subject]:
            say(f"In the evidence, {some(renamed, 10)}.")
        if privacy.without_names(str(folder)) != str(folder):
            warn(f"The folder's name, {folder}, holds a subject's, and stands in {NAME} and in MLflow.")
    return _finish(summary, tracker, folder, stored)


def _finish(summary: dict[str, Any], tracker: Tracker, folder: Path, stored: StorePath | None) -> dict[str, Any]:
    summary["mlflow"] = tracker.describe()
    write_summary(folder, summary)
    tracker.finish(summary, folder)
    summary["mlflow"] = tracker.describe()
    write_summary(folder, summary)
    if stored:
        stored.push()
    return summary


def _find_models(plans: list[Plan], context: RunContext) -> None:
    """Inspects the given models and settles their backends, so that none turns out unusable after training."""
    backends = dict.fromkeys(context.runner(spec).backend for plan in plans for spec in plan.given_models)
    for helper in (helper for plan in plans for helper in plan.helpers):
        context.helper(helper)
    _require_room(plans, context)
    unsuited = (context.inspection(spec).why_no_vllm for plan in plans for spec in plan.ancestors)
    obstacle = why_no_vllm(context.executor.on_gpu) or next(filter(None, unsuited), None)
    obstacle = obstacle if context.engine.backend == "auto" else None
    say(f"Backend: {', '.join(backends)}" + (f" ({obstacle})." if obstacle else "."))


def _require_room(plans: list[Plan], context: RunContext) -> None:
    """A judge is the last to run, and must not turn out too large then."""
    served = {spec: context.runner(spec) for plan in plans for spec in plan.served_models}
    on_vllm = [each.model for each in served.values() if isinstance(each, LocalModel) and each.backend == "vllm"]
    if on_vllm and context.executor.on_gpu and (room := context.executor.gpu_bytes):
        from vestige.models.network import serving_shape

        for model, gpus in ((model, context.resources.gpus_per_replica) for model in on_vllm):
            need = least_serving_bytes(*serving_shape(model), gpus)
            require(
                need <= room,
                f"{model.files.hub_id or model.files.path} needs about {need / 2**30:.0f} GB on each of {gpus} GPUs, "
                f"which have {room / 2**30:.0f}. Raise resources.gpus_per_replica.",
            )


def _run_name(job: Job) -> str:
    stem = re.sub(r"[^\w.-]+", "-", job.name)[:60]
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
