"""Validates a job and describes its plan. It loads no weights and starts no Ray."""

from functools import cache
from typing import Any

from vestige.core.environment import without_collector
from vestige.inference.backends.choice import require_suited
from vestige.job.hygiene import too_long
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.plan import Plan, distinct_unlearnings, plans_of
from vestige.job.sweep import Sweep
from vestige.models.files import doubts, locate
from vestige.models.inspection import Inspection, inspect_model
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.saved import Placeholder
from vestige.models.spec import ModelSpec
from vestige.runtime.devices import has_local_gpu
from vestige.runtime.workshop import model_of
from vestige.training.manifest import require_whole
from vestige.training.memory import GB
from vestige.training.planned import Training
from vestige.training.preflight import prepare


@without_collector()
def check_job(source: JobSource, overrides: Overrides) -> dict[str, Any]:
    work = load_job(source, overrides)
    plans = plans_of(work)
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
        warnings += doubts(_without_weights(spec).files, _without_weights(ancestor).files if ancestor else None, None)
    for helper in (helper for plan in plans for helper in plan.helpers if not helper.spec.is_api):
        _without_weights(helper.spec)
    first = plans[0]
    if local := [spec for spec in first.given_models if not spec.is_api]:
        warnings += too_long(first.data, _renderer(local[0]))
    report: dict[str, Any] = {
        "data": first.data.describe(),
        "training": [_describe(training, first) for training in first.trainings],
        "models": list(first.models),
        "benchmarks": list(first.job.benchmarks),
        "warnings": list(dict.fromkeys(warnings)),
    }
    if first.audit:
        report["channels"] = list(first.audit.channels)
        report["names"] = {
            subject: list(first.audit.strangers.names.get(subject, ())) for subject in first.audit.subjects
        }
    if isinstance(work, Sweep):
        report["trials"] = work.settings.budget or len(plans)
        for training in distinct_unlearnings(plans)[1:]:
            _describe(training, first)
    return report


@cache
def _without_weights(spec: ModelSpec) -> Model:
    return model_of(spec, locate(spec.path, spec.revision, weights=False, trust=spec.trust), "", has_local_gpu())


@cache
def _renderer(spec: ModelSpec) -> Renderer:
    return Renderer.of(_without_weights(spec))


@cache
def _inspection(spec: ModelSpec) -> Inspection:
    model = _without_weights(spec)
    for files in filter(None, [model.files, model.files.base]):
        require_whole(files.folder)
    return inspect_model(model, _renderer(spec))


def _describe(training: Training, plan: Plan) -> dict[str, Any]:
    resources = plan.job.resources
    model = _without_weights(training.root)
    prepared = prepare(training, model, resources.strategy, skim=True, renderer=_renderer(training.root))
    workers = resources.train_workers or 1
    # A job in bfloat16 is meant for GPUs, even when it is checked on a laptop.
    estimates = prepared.estimates(workers, on_gpu=has_local_gpu() or model.dtype == "bfloat16")
    return {
        "name": training.name,
        "examples": len(prepared.task.forget),
        "steps": prepared.task.schedule.steps,
        "trained_parameters": sum(weight.numel() for weight in prepared.shape.parameters() if weight.requires_grad),
        "workers": workers,
        "dtype": model.dtype,
        "memory_gb": {str(layout): round(size / GB, 1) for layout, size in estimates.items()},
    }
