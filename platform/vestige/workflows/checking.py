"""Validates a job and describes its plan. It loads no weights and starts no Ray."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vestige.core.errors import require
from vestige.core.files import make_folder
from vestige.data.rows import Dataset
from vestige.facts.documents.finder import Finder
from vestige.facts.documents.people import People
from vestige.facts.documents.table import as_records
from vestige.inference.backends.choice import require_suited
from vestige.job.hygiene import too_long
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.plan import Plan, distinct_trainings, load_data, plans_of
from vestige.job.recipe import describe
from vestige.job.schema import Job
from vestige.job.shipped import offering_the_small_job
from vestige.job.sweep import Repeats, Sweep, first_job, first_work
from vestige.models.files import files_of, require_meant
from vestige.models.inspection import Inspection, inspect_model
from vestige.models.model import Model
from vestige.models.network import serving_shape
from vestige.models.renderer import Renderer
from vestige.models.saved import Placeholder
from vestige.models.sizes import least_serving_bytes
from vestige.models.spec import ModelSpec
from vestige.results.tables import write_csv
from vestige.runtime.context import model_of
from vestige.runtime.devices import (
    free_disk_bytes,
    has_bf16_units,
    has_local_gpu,
    local_gpu_bytes,
    local_gpus,
    local_host_bytes,
)
from vestige.runtime.on_ray.cluster import is_given
from vestige.runtime.settings import Resources
from vestige.store.paths import StorePath
from vestige.training.manifest import require_whole
from vestige.training.memory import GB
from vestige.training.method import runs_model
from vestige.training.planned import Training
from vestige.training.preflight import prepare
from vestige.training.room import Room, checkpoint_bytes, why_no_room


def check_job(source: JobSource, overrides: Overrides, facts: Path | None = None) -> dict[str, Any]:
    """With `facts`, it writes there what it finds in the forgotten documents or chats."""
    given = load_job(source, overrides)
    with offering_the_small_job(source):
        return _check(given, facts)


def _check(given: Job | Sweep | Repeats, facts: Path | None) -> dict[str, Any]:
    work = first_work(given)
    loaded: dict[str, Dataset] = {}
    # First, so that it is there to be filled in when the audit then finds too little.
    if facts:
        _write_facts(load_data(first_job(work), first_job(work).data, loaded), facts)
    plans = plans_of(work, loaded)
    for known in (_without_weights, _renderer, _inspection):
        known.cache_clear()
    warnings = [warning for plan in plans for warning in plan.warnings]
    for plan in plans:
        for spec in plan.ancestors:
            try:
                require_suited(spec.backend or plan.job.engine.backend, _without_weights(spec).files, _inspection(spec))
            except Placeholder as error:
                warnings.append(f"{error} The plan is checked, but a run will refuse this model.")
    for spec, ancestor in {spec: ancestor for plan in plans for spec, ancestor in plan.ancestors.items()}.items():
        require_meant(_without_weights(spec).files, _without_weights(ancestor).files if ancestor else None, None)
    for helper in (helper for plan in plans for helper in plan.helpers if not helper.spec.is_api):
        _without_weights(helper.spec)
    first = plans[0]
    if local := [spec for spec in first.given_models if not spec.is_api]:
        warnings += too_long(first.data, _renderer(local[0]))
    report: dict[str, Any] = {
        "data": first.data.describe(),
        "training": [_describe(training, first, isinstance(work, Sweep)) for training in first.trainings],
        "models": list(first.models),
        "benchmarks": list(first.job.benchmarks),
        "route": describe(first.job),
        "left": first.data.left,
        "warnings": list(dict.fromkeys(warnings)),
        "has_bf16_units": has_bf16_units(),
    }
    if mentions := first.data.mentions:
        people = first.data.derived(People)
        report["mentions"] = {
            s: own | {"also_named": people.named_by(s)} for s, own in mentions.items() if s in people.removed
        }
    if first.audit and first.audit.facts.are_found:
        report["facts"] = {subject: len(own) for subject, own in first.data.derived(Finder).spans.items()}
        report["facts_note"] = first.audit.facts.note
    if first.audit:
        report["channels"] = list(first.audit.channels)
        report["names"] = {
            subject: list(first.audit.strangers.names.get(subject, ())) for subject in first.audit.subjects
        }
    if (unlearn := first.job.unlearn) and unlearn.is_search:
        attempts = (Plan(first.job, loaded, number).trainings for number in range(len(unlearn.attempts)))
        report["attempts"] = [
            sum(_describe(each, first)["steps"] for each in own if each.name.startswith("unlearn")) for own in attempts
        ]
    if isinstance(given, Repeats):
        report["seeds"] = list(given.by_seed)
    if isinstance(work, Sweep):
        report["trials"] = work.settings.budget or len(plans)
        own = (each for each in distinct_trainings(plans) if each not in first.trainings)
        steps = [*report["training"], *(_describe(training, first, True) for training in own)]
        report |= {"largest": max(steps, key=lambda step: step["least_memory_gb"])} if steps else {}
    report |= _disk(report)
    report["warnings"] += _lack_of_room(report, first)
    served = dict.fromkeys(spec for plan in plans for spec in plan.served_models)
    gpus = first.job.resources.gpus_per_replica
    report["serving_gb"] = {
        spec.path: round(least_serving_bytes(*serving_shape(_on_a_gpu(spec)), gpus) / GB, 1) for spec in served
    }
    # Otherwise models that are asked little run on vLLM too.
    if first.audit and not isinstance(work, Sweep) and first.job.engine.backend == "auto" and gpus == 1:
        report["vllm_starts"] = _vllm_starts(first)
    return report


def _vllm_starts(plan: Plan) -> int:
    """At most. A search's quick audits, and what the audit itself makes of a model, run on torch."""
    assert plan.audit
    models = {*plan.audit.models.values(), *(plan.models.values() if plan.job.benchmarks else ())}
    models |= {helper.spec for helper in plan.helpers if helper.role == "language"}
    return sum(isinstance(model, Training) or not model.is_api for model in models)


def _write_facts(data: Dataset, file: Path) -> None:
    removed = data.rows("forget", "forgotten")
    require(bool(removed), "--facts needs a forget set. Say what to forget in data.forget.")
    require(not all(row.question for row in removed), "--facts is for documents and chats, and the data has questions.")
    require(file.suffix.lower() == ".csv", f"--facts writes CSV. Name the file {file.stem}.csv.")
    require(not file.exists(), f"{file} exists, and may hold your corrections. Remove it, or name another file.")
    make_folder(file.absolute().parent, "the folder for --facts", private=False)
    records = as_records([span for own in data.derived(Finder).spans.values() for span in own])
    write_csv(file, records or [{"subject": removed[0].subject, "fact": ""}])


@cache
def _without_weights(spec: ModelSpec) -> Model:
    return model_of(spec, files_of(spec, weights=False), "", has_local_gpu())


@cache
def _renderer(spec: ModelSpec) -> Renderer:
    return Renderer.of(_without_weights(spec))


@cache
def _inspection(spec: ModelSpec) -> Inspection:
    model = _without_weights(spec)
    for files in filter(None, [model.files, model.files.base]):
        require_whole(files.folder)
    return inspect_model(model, _renderer(spec))


def _on_a_gpu(spec: ModelSpec) -> Model:
    return replace(_without_weights(spec), dtype=spec.dtype or "bfloat16")


def _disk(report: dict[str, Any]) -> dict[str, float]:
    """For the first trial, attempt and seed; and for all of them, if the others are like it and none is dropped."""

    def size(*kinds: str) -> float:
        return float(sum(step["checkpoint_gb"] for step in report["training"] if step["name"].startswith(kinds)))

    further_trials = (report.get("trials", 1) - 1) * size("unlearn", "relearn")
    further_attempts = (len(report.get("attempts", [0])) - 1) * size("unlearn")
    total = (size("") + further_trials + further_attempts) * len(report.get("seeds", [0]))
    return {"checkpoints_gb": round(size(""), 1), "all_checkpoints_gb": round(total, 1)}


def _lack_of_room(report: dict[str, Any], plan: Plan) -> list[str]:
    """The job may be meant for another machine, so only its own `memory_gb` is a cause to refuse it."""
    steps = [*report["training"], *filter(None, [report.get("largest")])]
    problems = list(dict.fromkeys(step["no_room"] for step in steps if step["no_room"]))
    require(not (problems and plan.job.resources.memory_gb), "\n".join(problems))
    store, need = StorePath.of(plan.job.store), report["checkpoints_gb"]
    if not store.is_remote and need > (free := free_disk_bytes(store.path) / GB):
        problems.append(f"The checkpoints need about {need} GB, and the disk of {store} has {free:.1f} free.")
    return [f"{problem} On this machine, a run refuses that unless it is in the store." for problem in problems]


def _room(resources: Resources, workers: int, on_gpu: bool, is_on_host: bool) -> Room | None:
    """None where the job is meant for devices that this machine does not show."""
    if resources.memory_gb and not (is_on_host and on_gpu):
        return Room(workers, on_gpu, int(resources.memory_gb * GB))
    if resources.memory_gb or resources.gpus or is_given() or on_gpu != has_local_gpu():
        return None
    size = local_gpu_bytes() if on_gpu and not is_on_host else local_host_bytes() // workers
    return Room(workers, on_gpu and not is_on_host, size) if size else None


def _describe(training: Training, plan: Plan, in_a_sweep: bool = False) -> dict[str, Any]:
    resources = plan.job.resources
    model = _without_weights(training.root)
    prepared = prepare(training, model, resources.strategy, skim=True, renderer=_renderer(training.root))
    is_a_trials = in_a_sweep and training.name.startswith(("unlearn", "relearn"))
    workers = resources.train_workers or (1 if is_a_trials else resources.gpus or local_gpus() or 1)
    is_on_host = not runs_model(training.method)
    workers = 1 if is_on_host else workers
    # A job in bfloat16 is meant for GPUs, even when it is checked on a laptop.
    on_gpu = has_local_gpu() or model.dtype == "bfloat16"
    estimates, room = prepared.estimates(workers, on_gpu), _room(resources, workers, on_gpu, is_on_host)
    return {
        "name": training.name,
        "examples": len(prepared.task.forget),
        "steps": prepared.task.schedule.steps,
        "trained_parameters": sum(weight.numel() for weight in prepared.shape.parameters() if weight.requires_grad),
        "workers": workers,
        "dtype": model.dtype,
        "memory_gb": {str(layout): round(size / GB, 1) for layout, size in estimates.items()},
        "least_memory_gb": round(prepared.least_bytes(workers) / GB, 1),
        "on_host": is_on_host,
        "no_room": room and why_no_room(training.name, prepared, room),
        "checkpoint_gb": round(checkpoint_bytes(training, prepared) / GB, 2),
        "method": type(training.method).__name__,
        "model": training.root.path,
    }
