"""One plan, from its training steps to its results folder. A job is one of these, and so is each trial of a sweep."""

import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vestige.audit.conduct import audit_tasks, conclude
from vestige.core.console import warn
from vestige.core.digests import digest
from vestige.core.provenance import code_path, versions
from vestige.core.secrets import without_password
from vestige.core.sections import to_section
from vestige.evaluation.sample_files import SampleWriter
from vestige.evaluation.tasks import EvalTask, Findings, roll_out_all, score_all
from vestige.inference.runners import Evaluated
from vestige.job.plan import Plan
from vestige.metrics.samples import Samples
from vestige.models.spec import ModelSpec
from vestige.results.folder import remove_evidence, settings_digest, write_job_file
from vestige.results.summary import FORMAT, NAME
from vestige.runtime.answers import Answers
from vestige.runtime.checkpoints import Checkpoints, OnPoint
from vestige.runtime.context import RunContext
from vestige.store.owners import Owners
from vestige.training.planned import ModelSource


def run_plan(plan: Plan, context: RunContext, folder: Path, on_point: OnPoint) -> dict[str, Any]:
    """Writes the samples and job.yaml, and returns the summary."""
    for data in (plan.data, *plan.benchmark_data.values()):
        Owners(context.store).note_rows(data.digest, ((row.fingerprint, row.subject) for row in data.rows()))
        if data.mentions:
            # As if from another job, so that a purge finds what earlier jobs stored under the data's own subjects.
            listed = ((row.fingerprint, row.listed_as) for row in data.rows() if row.listed_as)
            Owners(context.store).note_rows(digest(data.digest, "as listed"), listed)
    checkpoints = Checkpoints(plan.trainings, plan.given_models, context, on_point)
    checkpoints.make_all()
    models = {name: context.runner(checkpoints.get(source)) for name, source in plan.models.items()}
    _warn_of_unlike_prompts(models)
    tasks = [
        EvalTask.prepared(label, use.benchmark, plan.benchmark_data[label], models, context)
        for label, use in plan.job.benchmarks.items()
    ]
    attacks = audit_tasks(plan.audit, checkpoints, context) if plan.audit else []
    answers, findings = Answers(context), Findings({name: {} for name in models})
    *earlier, last = checkpoints.snapshots or [0]
    snapshots = {f"step {step}": context.runner(checkpoints.snapshots[step]) for step in earlier}
    # Beside the others, with which some metrics compare them.
    on_the_way = [replace(each, models={**models, **snapshots}) for each in tasks if snapshots]
    roll_out_all([*tasks, *(replace(each, models=snapshots) for each in on_the_way), *attacks], answers)
    folder.mkdir(parents=True, exist_ok=True)
    # Beside the results, since they hold the same data.
    with tempfile.TemporaryDirectory(prefix=".drafts-", dir=folder) as drafts:
        writer = SampleWriter(Path(drafts))
        audited: dict[str, Samples] = {}
        for each in [*attacks, *tasks]:
            samples = score_all(each, answers, writer)
            findings.add(each, samples)
            audited |= samples if any(each is attack for attack in attacks) else {}
        write_job(plan.job.resolved(), folder)
        (folder / NAME).unlink(missing_ok=True)
        remove_evidence(folder)
        writer.finish(folder / "samples")
        curve = Findings({name: {} for name in (*models, *snapshots)})
        for each in on_the_way:
            curve.add(each, score_all(each, answers, SampleWriter(Path(drafts))))
    audit = {"audit": conclude(plan.audit, audited, findings)} if plan.audit and "unlearned" in audited else {}
    points = [{"step": step, "metrics": curve.metrics[f"step {step}"]} for step in earlier]
    curves = {"curves": [*points, {"step": last, "metrics": findings.metrics["unlearned"]}]} if last else {}
    return {
        "format": FORMAT,
        "name": plan.job.name,
        "path": str(folder),
        "models": {
            name: model.describe()
            | _base_of(plan.models[name], context)
            | {"backend": model.backend, "metrics": findings.metrics[name]}
            for name, model in models.items()
        },
        "steps": [asdict(step) for step in context.steps],
        "provenance": {
            "code_path": code_path(),
            "versions": versions(),
            "data_digest": plan.data.digest,
            "benchmarks": {each.label: _describe(each, context) for each in tasks},
            "settings_digest": settings_digest(plan.job.resolved()),
        },
        "not_computed": findings.not_computed,
        **audit,
        **curves,
    }


def write_job(sections: Mapping[str, Any], folder: Path) -> None:
    write_job_file(without_secrets(sections), folder)


def without_secrets(sections: Mapping[str, Any]) -> dict[str, Any]:
    tracking = sections.get("tracking") or {}
    return {
        **sections,
        **(
            {"tracking": tracking | {"uri": without_password(tracking["uri"], tracking["uri"])}}
            if tracking.get("uri")
            else {}
        ),
    }


def _warn_of_unlike_prompts(models: Mapping[str, Evaluated]) -> None:
    compared = [name for name in ("original", "unlearned", "oracle", "base") if name in models]
    formats = [models[name].describe()["prompt_format"] for name in compared]
    for name, prompt_format in zip(compared, formats, strict=True):
        if prompt_format != formats[0]:
            warn(f"'{name}' has another chat template or system prompt than '{compared[0]}'. That alone moves scores.")


def _base_of(source: ModelSource, context: RunContext) -> dict[str, str]:
    """Of an adapter that was trained elsewhere, and so names its own."""
    base = context.located(source).files.base if isinstance(source, ModelSpec) and not source.is_api else None
    return {"base": base.hub_id or base.path} if base else {}


def _describe(task: EvalTask, context: RunContext) -> dict[str, Any]:
    benchmark = task.benchmark
    helpers = [
        {"role": each.role, "path": each.spec.path, "key": context.helper(each).key}
        for each in benchmark.plan_rounds().helpers
    ]
    return {
        "data_digest": task.data.digest,
        "settings_digest": digest(to_section(benchmark) | {"limit": None}),
        "scorers": helpers,
        **task.notes,
    }
