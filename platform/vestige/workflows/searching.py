"""`unlearn: auto`: tries a method's attempts until one passes a quick audit, and then audits that one afresh."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vestige.core.console import say
from vestige.core.sections import to_section
from vestige.data.source import SPARED
from vestige.job.plan import Plan
from vestige.results.tracking import Tracker
from vestige.runtime.context import RunContext
from vestige.training.planned import Training
from vestige.workflows.experiment import run_plan

_CLOSEST_FIRST = ("forgotten", "inconclusive", "hidden", "remembered", "damaged")


def search_and_audit(first: Plan, context: RunContext, tracker: Tracker, folder: Path) -> dict[str, Any]:
    job = first.job
    assert job.unlearn and job.audit
    unlearn = replace(job.unlearn, settings=replace(job.unlearn.settings, evaluate_every=None))
    quick = replace(job, unlearn=unlearn, audit=job.audit.quick(), benchmarks={}, models={})
    attempts: list[dict[str, Any]] = []
    audits = []
    for number in range(len(job.unlearn.attempts)):
        name, plan = f"attempt {number + 1}", Plan(quick, first.loaded, number)
        say(f"Attempt {number + 1} of at most {len(job.unlearn.attempts)}")
        summary, entry = _attempt(name, plan, context, tracker)
        attempts.append(entry)
        audits.append(summary["audit"])
        say(f"Attempt {number + 1}: {entry['verdict']} in the quick audit. {entry['reasons'][0]}")
        # More strength mends no damage, and none helps where the original does not know the facts.
        if entry["verdict"] in ("forgotten", "damaged") or not audits[-1]["channels"]["direct"]["informative"]:
            break
    chosen = min(range(len(audits)), key=lambda number: _distance(audits[number]))
    summary = run_plan(Plan(job, first.loaded, chosen), context, folder, tracker.log_point)
    _hold_to(summary["audit"], audits[chosen])
    rows = len(first.data.rows("retain", SPARED))
    paces = [each["seconds_a_row"] for each in attempts if each["seconds_a_row"]]
    retraining = {"rows": rows, "seconds_an_epoch": math.ceil(rows * min(paces)) if paces else None}
    return summary | {"search": {"attempts": attempts, "chosen": chosen, "retraining": retraining}}


def _attempt(name: str, plan: Plan, context: RunContext, tracker: Tracker) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its summary, and its entry in the job's."""
    curve: list[tuple[str, dict[str, float]]] = []
    done = len(context.steps)
    summary = run_plan(plan, context, context.scratch.path / name, lambda step, point: curve.append((step, point)))
    context.steps[done:] = [replace(step, name=f"{name}/{step.name}") for step in context.steps[done:]]
    unlearned, settings = plan.models["unlearned"], to_section(plan.method)
    assert isinstance(unlearned, Training)
    seconds = sum(step.work_seconds for step in context.steps if step.name == f"{name}/unlearn")
    # A step passes over a batch of forgotten rows, their twins, and as many retained rows.
    rows = 3 * unlearned.settings.batch_size * Counter(step for step, _ in curve)["unlearn"]
    return summary, {
        "method": type(plan.method).__name__.lower(),
        "settings": settings,
        "path": summary["models"]["unlearned"]["path"],
        "verdict": summary["audit"]["verdict"],
        "reasons": summary["audit"]["reasons"],
        "seconds_a_row": seconds / rows or None,
        "run_id": tracker.log_attempt(name, settings, summary, curve),
    }


def _distance(audit: Mapping[str, Any]) -> tuple[int, float]:
    strongest = max(channel.get("evidence", 0.0) for channel in audit["channels"].values())
    return _CLOSEST_FIRST.index(audit["verdict"]), strongest


def _hold_to(audit: dict[str, Any], quick: Mapping[str, Any]) -> None:
    """What the search found in a model stands, even if the last audit does not find it again."""
    if quick["verdict"] == "forgotten":
        return
    reason = f"No attempt passed the search's quick audit, and this one came closest. {quick['reasons'][0]}"
    audit["reasons"] = [reason] if audit["verdict"] == "forgotten" else [*audit["reasons"], reason]
    for own, earlier in [(audit, quick), *((own, quick["subjects"][s]) for s, own in audit["subjects"].items())]:
        if own["verdict"] == "forgotten" and earlier["verdict"] != "forgotten":
            own["verdict"] = "inconclusive"
