"""One plan, from its training steps to its results folder. A job is one of these, and so is each trial of a sweep."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vestige.audit.conduct import audit_metrics, audit_tasks
from vestige.audit.findings import Finding
from vestige.audit.result import AuditResult
from vestige.audit.verdict import judge
from vestige.core.console import warn
from vestige.core.digests import digest
from vestige.core.provenance import code_digest, code_path, commit, versions
from vestige.core.secrets import without_password
from vestige.core.sections import to_section
from vestige.data.mentions import texts_of
from vestige.evaluation.sample_files import SampleWriter
from vestige.evaluation.tasks import EvalTask, Measurements, measure, roll_out_all, score_all
from vestige.inference.runners import Evaluated
from vestige.job.plan import Plan
from vestige.metrics.samples import Samples
from vestige.models.spec import ModelSpec
from vestige.results.folder import remove_evidence, settings_digest, write_job_file
from vestige.results.schema import CurvePoint, ModelResult, Provenance, RunResult
from vestige.results.summary import FORMAT, NAME
from vestige.results.validity import find_meaningless, reasons_by_label
from vestige.runtime.answers import Answers
from vestige.runtime.checkpoints import Checkpoints, OnPoint, TrainedModels
from vestige.runtime.context import RunContext
from vestige.store.audits import AuditLog
from vestige.store.owners import Owners
from vestige.training.planned import ModelSource
from vestige.workflows.retraining import lost_data, with_whole_recipe


@dataclass(frozen=True)
class Evaluation:
    models: Mapping[str, Evaluated]
    measurements: Measurements
    audited: Mapping[str, Samples]
    """The audit's samples, by model."""
    snapshots: Sequence[CurvePoint]
    benchmarks: Mapping[str, Mapping[str, Any]]
    """Their provenance."""


def run_plan(
    plan: Plan, context: RunContext, folder: Path, on_point: OnPoint, known: Sequence[Finding] = ()
) -> RunResult:
    """Trains, evaluates and judges. It writes the samples and job.yaml, and `known` goes to the audit."""
    plan = with_whole_recipe(plan, context)
    trained = checkpoints_of(plan, context, on_point).make_all()
    if plan.audit and plan.recipe and plan.recipe.sources and "unlearned" in plan.models:
        known = [*known, *lost_data(plan, trained.get(plan.models["unlearned"]), context)]
    evaluation = _evaluate(plan, trained, context, folder)
    audit = _judge(plan, evaluation, context, known)
    found = evaluation.measurements | audit_metrics(audit) if audit else evaluation.measurements
    models, meaningless = {}, find_meaningless(plan.job, found.metrics)
    for name, model in evaluation.models.items():
        models[name] = ModelResult(
            **model.describe(),
            base=_base_of(plan.models[name], context),
            backend=model.backend,
            metrics=found.metrics[name],
            meaningless=meaningless[name] or None,
        )
    last = max(trained.snapshots, default=None)
    return RunResult(
        format=FORMAT,
        name=plan.job.name,
        path=str(folder),
        models=models,
        checkpoints=trained.checkpoints,
        steps=tuple(context.steps),
        provenance=Provenance(
            code_path=code_path(),
            code_digest=code_digest(),
            commit=commit(),
            versions=versions(),
            data_digest=plan.data.digest,
            benchmarks=evaluation.benchmarks,
            settings_digest=settings_digest(plan.job.resolved()),
        ),
        not_computed=found.not_computed,
        invalid=reasons_by_label(meaningless.values()),
        audit=audit,
        curves=[*evaluation.snapshots, CurvePoint(last, found.metrics["unlearned"])] if last else None,
    )


def checkpoints_of(plan: Plan, context: RunContext, on_point: OnPoint) -> Checkpoints:
    """It first notes whose rows the job has, so that a purge finds whatever the job goes on to store."""
    owners = Owners(context.store)
    for data in (plan.data, *plan.benchmark_data.values()):
        owners.note_rows(data.digest, ((row.fingerprint, row.subject) for row in data.rows()))
        owners.note_terms(data.digest, (("\n".join([*texts_of(row), *row.name]), row.subject) for row in data.rows()))
        if data.mentions:
            # As if from another job, so that a purge finds what earlier jobs stored under the data's own subjects.
            listed = ((row.fingerprint, row.listed_as) for row in data.rows() if row.listed_as)
            owners.note_rows(digest(data.digest, "as listed"), listed)
    return Checkpoints(plan.trainings, plan.given_models, context, on_point)


def measure_models(plan: Plan, models: Mapping[str, Evaluated], context: RunContext) -> Measurements:
    """The job's benchmarks, with no samples kept. Some metrics compare a model with the others."""
    tasks, answers = _tasks(plan, models, context), Answers(context)
    roll_out_all(tasks, answers)
    return _measure(tasks, answers, None)


def audit_log(plan: Plan, context: RunContext) -> AuditLog:
    return AuditLog(context.store, (row.fingerprint for row in plan.data.rows("forget")))


def _evaluate(plan: Plan, trained: TrainedModels, context: RunContext, folder: Path) -> Evaluation:
    models = {name: context.runner(trained.get(source)) for name, source in plan.models.items()}
    _warn_of_unlike_prompts(models)
    tasks, answers = _tasks(plan, models, context), Answers(context)
    attacks = audit_tasks(plan.audit, trained, context) if plan.audit else []
    steps = {f"step {step}": step for step in list(trained.snapshots)[:-1]}
    snapshots = {name: context.runner(trained.snapshots[step]) for name, step in steps.items()}
    roll_out_all([*tasks, *(replace(each, models=snapshots) for each in tasks), *attacks], answers)
    folder.mkdir(parents=True, exist_ok=True)
    found = Measurements({name: {} for name in models}, {})
    audited: dict[str, Samples] = {}
    # Beside the results, since they hold the same data.
    with tempfile.TemporaryDirectory(prefix=".drafts-", dir=folder) as drafts:
        writer = SampleWriter(Path(drafts))
        for attack in attacks:
            samples = score_all(attack, answers, writer)
            found |= measure(attack, samples)
            audited |= samples
        found |= _measure(tasks, answers, writer)
        write_job(plan.job.resolved(), folder)
        (folder / NAME).unlink(missing_ok=True)
        remove_evidence(folder)
        writer.finish(folder / "samples")
    on_the_way = _measure([replace(each, models={**models, **snapshots}) for each in tasks if snapshots], answers, None)
    curve = [CurvePoint(step, on_the_way.metrics[name]) for name, step in steps.items()]
    return Evaluation(models, found, audited, curve, {each.label: _describe(each, context) for each in tasks})


def _judge(plan: Plan, evaluation: Evaluation, context: RunContext, known: Sequence[Finding]) -> AuditResult | None:
    if not (plan.audit and "unlearned" in evaluation.audited):
        return None
    audit = judge(plan.audit, evaluation.audited, known)
    which = digest(to_section(plan.audit.settings), plan.audit.is_quick, plan.job.seed)
    audit_log(plan, context).note(evaluation.models["unlearned"].describe()["digest"], which, audit.verdict)
    return audit


def _tasks(plan: Plan, models: Mapping[str, Evaluated], context: RunContext) -> list[EvalTask]:
    return [
        EvalTask.prepared(label, use.benchmark, plan.benchmark_data[label], models, context)
        for label, use in plan.job.benchmarks.items()
    ]


def _measure(tasks: Sequence[EvalTask], answers: Answers, writer: SampleWriter | None) -> Measurements:
    found = Measurements({}, {})
    for task in tasks:
        found |= measure(task, score_all(task, answers, writer))
    return found


def write_job(sections: Mapping[str, Any], folder: Path) -> None:
    write_job_file(without_secrets(sections), folder)


def without_secrets(sections: Mapping[str, Any]) -> dict[str, Any]:
    uri = (sections.get("tracking") or {}).get("uri")
    return {**sections, "tracking": sections["tracking"] | {"uri": without_password(uri, uri)}} if uri else {**sections}


def _warn_of_unlike_prompts(models: Mapping[str, Evaluated]) -> None:
    compared = [name for name in ("original", "unlearned", "oracle", "base") if name in models]
    formats = [models[name].describe()["prompt_format"] | {"tokenizer": None} for name in compared]
    for name, prompt_format in zip(compared, formats, strict=True):
        if prompt_format != formats[0]:
            warn(f"'{name}' has another chat template or system prompt than '{compared[0]}'. That alone moves scores.")


def _base_of(source: ModelSource, context: RunContext) -> str | None:
    """Of an adapter that was trained elsewhere, and so names its own."""
    base = context.located(source).files.base if isinstance(source, ModelSpec) and not source.is_api else None
    return (base.hub_id or base.path) if base else None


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
