"""A whole job: data, training, evaluation and results."""

import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from vestige.answers import Answers
from vestige.backends.choice import why_no_vllm
from vestige.checkpoints import Checkpoints
from vestige.console import say, warn
from vestige.digests import digest
from vestige.environment import silence_dependencies
from vestige.evaluation import Questioning, evaluate
from vestige.files import make_folder
from vestige.job.load import JobSource, Overrides, load_job
from vestige.job.schema import Job
from vestige.models.spec import ModelSpec
from vestige.plan import Plan
from vestige.provenance import code_path, versions
from vestige.results.report import write_report
from vestige.results.samples import SampleWriter
from vestige.results.summary import FORMAT, write_summary
from vestige.results.tracking import Tracker, without_password
from vestige.runners import Evaluated
from vestige.stages.cluster import Cluster
from vestige.workshop import Workshop


def run(job: JobSource, overrides: Overrides = (), *, out: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Runs a job, and returns the content of its summary.json, in which `path` is the results' folder.

    `job` is a file, the name of a shipped job, or a mapping. `overrides` are `"key=value"` strings, or a mapping
    of dotted keys to values. Bad input raises `InputError`.
    """
    silence_dependencies()
    return run_job(load_job(job, overrides), out)


def run_job(job: Job, out: str | os.PathLike[str] | None) -> dict[str, Any]:
    plan = Plan(job)
    for warning in plan.warnings:
        warn(warning)
    with Cluster() as cluster, Workshop(job.store, job.engine, job.resources, cluster) as workshop:
        _find_models(plan, workshop)
        folder = Path(out).expanduser().absolute() if out else workshop.store.runs / _run_name(job)
        make_folder(folder, "the results folder")
        resolved = job.resolved()
        if job.tracking.uri:
            resolved["tracking"]["uri"] = without_password(job.tracking.uri)
        tracker = Tracker(job.tracking, workshop.store.tracking, job.name)
        tracker.start(resolved)
        try:
            summary = _work(plan, workshop, tracker, folder)
        except BaseException as error:
            tracker.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
    (folder / "job.yaml").write_text(yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True), encoding="utf-8")
    write_report(summary, folder)
    write_summary(folder, summary)
    tracker.finish(summary, folder)
    summary["mlflow"] = tracker.describe()
    write_summary(folder, summary)
    return summary


def _find_models(plan: Plan, workshop: Workshop) -> None:
    """Downloads the given models and settles their backends, so that none turns out missing after training."""
    given = [source if isinstance(source, ModelSpec) else source.root for source in plan.models.values()]
    backends = dict.fromkeys(workshop.runner(spec).backend for spec in given)
    for use in plan.job.benchmarks.values():
        for helper in use.benchmark._helpers():
            workshop.helper(helper)
    obstacle = why_no_vllm(workshop.cluster.on_gpu) if plan.job.engine.backend == "auto" else None
    say(f"Backend: {', '.join(backends)}" + (f" ({obstacle})." if obstacle else "."))


def _work(plan: Plan, workshop: Workshop, tracker: Tracker, folder: Path) -> dict[str, Any]:
    job = plan.job
    checkpoints = Checkpoints(plan, workshop, tracker.log_point)
    models = {name: workshop.runner(checkpoints.get(source)) for name, source in plan.models.items()}
    _warn_of_unlike_prompts(models)
    questionings = [
        Questioning(label, use.benchmark, plan.benchmark_data[label]) for label, use in job.benchmarks.items()
    ]
    writer = SampleWriter(workshop.scratch / "samples")
    findings = evaluate(questionings, models, Answers(workshop), writer)
    (folder / "summary.json").unlink(missing_ok=True)
    writer.finish(folder / "samples")
    settings = {
        key: value for key, value in job.resolved().items() if key not in ("name", "resources", "store", "tracking")
    }
    return {
        "format": FORMAT,
        "name": job.name,
        "path": str(folder),
        "models": {
            name: model.describe() | {"backend": model.backend, "metrics": findings.metrics[name]}
            for name, model in models.items()
        },
        "steps": [asdict(step) for step in workshop.steps],
        "provenance": {
            "code_path": code_path(),
            "versions": versions(),
            "data_digest": plan.data.digest,
            "benchmarks": {each.label: _describe(each, workshop) for each in questionings},
            "settings_digest": digest(settings),
        },
        "mlflow": tracker.describe(),
        "not_computed": findings.not_computed,
    }


def _warn_of_unlike_prompts(models: Mapping[str, Evaluated]) -> None:
    compared = [name for name in ("original", "unlearned", "oracle", "base") if name in models]
    formats = [models[name].describe()["prompt_format"] for name in compared]
    for name, prompt_format in zip(compared, formats, strict=True):
        if prompt_format != formats[0]:
            warn(f"'{name}' has another chat template or system prompt than '{compared[0]}'. That alone moves scores.")


def _describe(questioning: Questioning, workshop: Workshop) -> dict[str, Any]:
    benchmark = questioning.benchmark
    helpers = [
        {"role": each.role, "path": each.spec.path, "key": workshop.helper(each).key} for each in benchmark._helpers()
    ]
    return {"data_digest": questioning.data.digest, "scorers": helpers, **benchmark._describe(questioning.data)}


def _run_name(job: Job) -> str:
    stem = re.sub(r"[^\w.-]+", "-", job.name)[:60]
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
