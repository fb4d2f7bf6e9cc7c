"""`unlearn: auto`: tries a method's attempts until one passes a quick audit, and then audits that one afresh."""

import math
from dataclasses import replace
from pathlib import Path

from vestige.audit.result import AuditResult
from vestige.audit.verdict import failed_quick_audit
from vestige.core.console import say
from vestige.core.sections import to_section
from vestige.data.source import SPARED
from vestige.job.plan import Plan
from vestige.results.schema import Attempt, Retraining, RunResult, SearchResult
from vestige.results.tracking.runs import TrackedRun
from vestige.runtime.context import RunContext
from vestige.training.method import Edit
from vestige.training.planned import Training
from vestige.workflows.experiment import checkpoints_of, run_plan

_CLOSEST_FIRST = ("forgotten", "inconclusive", "hidden", "remembered", "damaged")


def search_and_audit(first: Plan, context: RunContext, run: TrackedRun, folder: Path) -> RunResult:
    job = first.job
    assert job.unlearn and job.audit
    unlearn = replace(job.unlearn, settings=replace(job.unlearn.settings, evaluate_every=None))
    quick = replace(job, unlearn=unlearn, audit=job.audit.quick(), benchmarks={}, models={})
    checkpoints_of(first, context, run.log_point).try_all_before(first.models["unlearned"])
    attempts, audits = [], []
    for number in range(len(job.unlearn.attempts)):
        say(f"Attempt {number + 1} of at most {len(job.unlearn.attempts)}")
        attempt, audit = _attempt(f"attempt {number + 1}", Plan(quick, first.loaded, number), context, run)
        attempts.append(attempt)
        audits.append(audit)
        say(f"Attempt {number + 1}: {audit.verdict} in the quick audit. {audit.reasons[0]}")
        # More strength mends no damage, and none helps where the original does not know the facts.
        if audit.verdict in ("forgotten", "damaged") or not audit.channels["direct"].informative:
            break
    chosen = min(range(len(audits)), key=lambda number: _distance(audits[number]))
    plan = Plan(job, first.loaded, chosen)
    result = run_plan(plan, context, folder, run.log_point, failed_quick_audit(audits[chosen]))
    rows = len(first.data.rows("retain", SPARED))
    paces = [each.seconds_a_row for each in attempts if each.seconds_a_row]
    retraining = Retraining(rows, math.ceil(rows * min(paces)) if paces else None)
    return replace(result, search=SearchResult(attempts, chosen, retraining))


def _attempt(name: str, plan: Plan, context: RunContext, parent: TrackedRun) -> tuple[Attempt, AuditResult]:
    settings, done, steps = to_section(plan.method), len(context.steps), set()
    with parent.child(name, {"unlearn": settings}, name, shares_models=True) as run:

        def on_point(step: str, point: dict[str, float]) -> None:
            run.log_point(step, point)
            if step == "unlearn":
                steps.add(point["step"])

        result = run_plan(plan, context, context.scratch.path / name, on_point)
        run.log_metrics(plan.job, result)
    seconds = sum(step.work_seconds for step in context.steps[done:] if step.name == "unlearn")
    context.steps[done:] = [replace(step, name=f"{name}/{step.name}") for step in context.steps[done:]]
    unlearned, audit = plan.models["unlearned"], result.audit
    assert isinstance(unlearned, Training) and audit
    # A step passes over a batch of forgotten rows, their twins, and as many retained rows. An edit has no pace.
    rows = 0 if isinstance(unlearned.method, Edit) else 3 * unlearned.settings.batch_size * len(steps)
    attempt = Attempt(
        method=type(plan.method).__name__.lower(),
        settings=settings,
        path=result.models["unlearned"].path,
        verdict=audit.verdict,
        reasons=audit.reasons,
        seconds_a_row=seconds / rows if rows and seconds else None,
        run_id=run.id,
    )
    return attempt, audit


def _distance(audit: AuditResult) -> tuple[int, float]:
    return _CLOSEST_FIRST.index(audit.verdict), max(channel.evidence or 0.0 for channel in audit.channels.values())
