"""`vestige check`"""

import json
from argparse import Namespace
from functools import cache
from typing import Any

from vestige.console import warn
from vestige.data.hygiene import too_long
from vestige.environment import without_collector
from vestige.job.load import load_job
from vestige.models.files import locate
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.spec import ModelSpec
from vestige.plan import Plan, Training, distinct_unlearnings, plans_of
from vestige.preflight import prepare
from vestige.results.terminal import print_table
from vestige.stages.cluster import has_local_gpu
from vestige.training.memory import GB
from vestige.workshop import model_of


@without_collector()
def main(arguments: Namespace) -> None:
    job = load_job(arguments.job, arguments.overrides)
    plans = plans_of(job)
    for spec in dict.fromkeys(spec for plan in plans for spec in plan.given_models if not spec.is_api):
        _renderer(spec)
    for helper in (helper for plan in plans for helper in plan.helpers if not helper.spec.is_api):
        _without_weights(helper.spec)
    first = plans[0]
    warnings = [warning for plan in plans for warning in plan.warnings]
    if local := [spec for spec in first.given_models if not spec.is_api]:
        warnings += too_long(first.data, _renderer(local[0]))
    report: dict[str, Any] = {
        "data": first.data.describe(),
        "training": [_describe(training, first) for training in first.trainings],
        "models": list(first.models),
        "benchmarks": list(job.benchmarks),
        "warnings": list(dict.fromkeys(warnings)),
    }
    if job.audit:
        report["channels"] = first.audit_probes["unlearned"].channels
    if job.sweep:
        report["trials"] = job.sweep.settings.budget or len(plans)
        for training in distinct_unlearnings(plans)[1:]:
            _describe(training, first)
    for warning in report["warnings"]:
        warn(warning)
    if arguments.json:
        print(json.dumps(report))
    else:
        _print(report)


@cache
def _without_weights(spec: ModelSpec) -> Model:
    return model_of(spec, locate(spec.path, spec.revision, weights=False, trust=spec.trust), "", has_local_gpu())


@cache
def _renderer(spec: ModelSpec) -> Renderer:
    return Renderer.of(_without_weights(spec))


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


def _print(report: dict[str, Any]) -> None:
    splits = report["data"]["splits"]
    print_table([["split", "rows", "subjects"], *([n, str(s["rows"]), str(s["subjects"])] for n, s in splits.items())])
    for step in report["training"]:
        print(
            f"{step['name']}: {step['steps']:,} steps over {step['examples']:,} examples, "
            f"training {step['trained_parameters']:,} parameters in {step['dtype']}"
        )
        for layout, size in step["memory_gb"].items():
            print(f"  about {size} GB a device with {step['workers']} × {layout}")
    print(f"models: {', '.join(report['models'])}")
    if report["benchmarks"]:
        print(f"benchmarks: {', '.join(report['benchmarks'])}")
    if "channels" in report:
        print(f"audit: {', '.join(report['channels'])}")
    if "trials" in report:
        print(f"sweep: {report['trials']} trials, of which the above is the first")
    print(f"The job is valid. Data digest: {report['data']['digest']}")
