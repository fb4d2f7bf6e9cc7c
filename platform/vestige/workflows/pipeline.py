"""A whole job: data, training, evaluation and results."""

import os
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, cast

from vestige.core.console import say, warn
from vestige.core.environment import silence_dependencies
from vestige.core.errors import require
from vestige.core.files import make_folder
from vestige.data.rows import Dataset
from vestige.inference.backends.choice import why_no_vllm
from vestige.inference.runners import LocalModel
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.plan import Plan, plans_of
from vestige.job.recipe import describe
from vestige.job.schema import Job
from vestige.job.sweep import Repeats, Sweep, first_job, first_work
from vestige.models.files import require_meant
from vestige.models.sizes import least_serving_bytes
from vestige.results.folder import JOB_FILE, remove_evidence, require_replaceable, require_same_request
from vestige.results.paper.files import require_paper_replaceable
from vestige.results.publishing import publish
from vestige.results.schema import RunResult
from vestige.results.summary import NAME, Summary
from vestige.results.tracking.connection import Connection
from vestige.results.tracking.runs import TrackedRun
from vestige.runtime.context import RunContext
from vestige.runtime.settings import Where, where_to_run
from vestige.store.layout import Store
from vestige.store.paths import StorePath
from vestige.workflows.attesting import attest
from vestige.workflows.experiment import run_plan, without_secrets, write_job
from vestige.workflows.notebooks import for_display, tables_as_files
from vestige.workflows.repeating import repeat, seed_folder
from vestige.workflows.retraining import with_whole_recipe
from vestige.workflows.searching import search_and_audit
from vestige.workflows.sweeps.sweeper import Sweeper


def run(
    job: JobSource,
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    local: bool = False,
    ray: bool = False,
) -> Summary:
    """Runs a job or a sweep.

    Args:
        job: A file, the name of a shipped job, or a mapping.
        overrides: `"key=value"` strings, or a mapping of dotted keys to values.
        out: The results' folder. By default it is a new one in the store.
        local: Runs everything in this process, even a sweep or on a cluster.
        ray: Runs on Ray even where one device would do.

    Returns:
        The content of summary.json, in which `path` is the results' folder.

    Raises:
        InputError: The job, its data or a model cannot be used.
    """
    silence_dependencies()
    with tables_as_files(job, overrides) as (job, overrides):
        return cast(Summary, for_display(run_job(load_job(job, overrides), out, where_to_run(local, ray))))


def run_job(
    work: Job | Sweep | Repeats,
    out: str | os.PathLike[str] | None,
    where: Where,
    command: Sequence[str] = (),
    loaded: dict[str, Dataset] | None = None,
) -> RunResult:
    """`command` is the one that wrote the job, and `loaded` has the data that was read for it."""
    plans, job, first = plans_of(work, loaded), first_job(work), first_work(work)
    if isinstance(first, Sweep) and first.settings.scheduler:
        require(where != "local", "sweep.scheduler is a part of Ray Tune. Leave out --local, or the scheduler.")
    folder = Path(out).expanduser().absolute() if out else None
    seeds = list(work.by_seed) if isinstance(work, Repeats) else []
    for each in [folder, *(seed_folder(folder, seed) for seed in seeds)] if folder else ():
        require_replaceable(each, isinstance(first, Sweep), with_evidence=bool(job.audit))
        require_same_request(each, job.resolved())
        require_paper_replaceable(each, job)
    store = Store.open(job.store)
    stored = store.runs / _folder_name(job)
    with store.in_use():
        submission = _Submission(store, folder or stored.path, None if folder else stored, where, command)
        result = submission.run_seeds(work, plans) if isinstance(work, Repeats) else submission.run(work, plans)
        if not folder:
            stored.push()
    return result


@dataclass(frozen=True)
class _Submission:
    store: Store
    folder: Path
    stored: StorePath | None
    """The folder's place in the store, if it has one."""
    where: Where
    command: Sequence[str] = ()
    parent: TrackedRun | None = None
    seeds: int = 1

    def run_seeds(self, repeats: Repeats, plans: list[Plan]) -> RunResult:
        job = first_job(repeats)
        self._make_folder()
        (self.folder / NAME).unlink(missing_ok=True)
        remove_evidence(self.folder)
        with self._open_run(first_work(repeats), repeats.given) as run:

            def run_seed(work: Job | Sweep, folder: Path) -> RunResult:
                own = _Submission(self.store, folder, None, self.where, parent=run, seeds=len(repeats.by_seed))
                return own.run(work, plans_of(work, plans[0].loaded))

            return publish(repeat(repeats, self.folder, run_seed), job, run)

    def run(self, work: Job | Sweep, plans: list[Plan]) -> RunResult:
        job, started = first_job(work), datetime.now(UTC)
        with RunContext(job.store, job.engine, job.resources, self.where, is_sweep=isinstance(work, Sweep)) as context:
            _find_models(plans, context)
            for warning in dict.fromkeys(warning for plan in plans for warning in plan.warnings):
                warn(warning)
            if isinstance(work, Job):
                for line in describe(plans[0].job):
                    say(line)
                plans = [with_whole_recipe(plans[0], context)]
                work = job = plans[0].job
            self._make_folder()
            sections = work.as_given() if isinstance(work, Sweep) else job.resolved()
            if self.command and not (self.folder / JOB_FILE).exists():
                write_job(sections, self.folder)
            attesting = partial(attest, context=context, started=started, seeds=self.seeds)
            with self._open_run(work, sections) as run:
                if isinstance(work, Sweep):
                    result = Sweeper(work, plans, context, run, self.folder, attesting).run()
                elif job.unlearn and job.unlearn.is_search:
                    result = search_and_audit(plans[0], context, run, self.folder)
                else:
                    result = run_plan(plans[0], context, self.folder, run.log_point)
                return publish(result, job, run, attesting(plans[0], result), self.command)

    def _make_folder(self) -> None:
        if self.stored:
            self.store.mark(self.stored)
        make_folder(self.folder, "the results folder")

    def _open_run(self, work: Job | Sweep, sections: Mapping[str, Any]) -> TrackedRun:
        job, settings = first_job(work), without_secrets(sections)
        if isinstance(work, Sweep):
            settings = work.without_swept(settings)
        if self.parent:
            return self.parent.child(f"seed {job.seed}", settings, f"seed {job.seed}")
        kind = "sweep" if isinstance(work, Sweep) else job.unlearn.method_name if job.unlearn else "evaluation"
        name = f"{job.name} {kind} {datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        return TrackedRun(Connection(job, self.store.tracking), name, settings)


def _find_models(plans: list[Plan], context: RunContext) -> None:
    """Inspects the given models and settles their backends, so that none turns out unusable after training."""
    ancestors = {spec: ancestor for plan in plans for spec, ancestor in plan.ancestors.items()}
    for spec, ancestor in ancestors.items():
        compared = context.located(ancestor).files if ancestor else None
        require_meant(context.located(spec).files, compared, context.store.digests)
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


def _folder_name(job: Job) -> str:
    stem = re.sub(r"[^\w.-]+", "-", job.name)[:60]
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
