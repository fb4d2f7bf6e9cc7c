"""Runs the audit beside a job's benchmarks, on the same stored steps."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vestige.audit.evidence import Evidence
from vestige.audit.settings import SYSTEM_CHANNELS, TWO_SIDED
from vestige.audit.verdict import Utility, judge
from vestige.evaluation import Findings, Questioning
from vestige.metrics.samples import Samples
from vestige.plan import ModelSource, Plan
from vestige.runners import Evaluated, LocalModel
from vestige.workshop import Workshop

LABEL = "audit"


def audit_questionings(
    plan: Plan, models: Mapping[str, Evaluated], workshop: Workshop, runner_of: Callable[[ModelSource], Evaluated]
) -> list[Questioning]:
    questionings = []
    for name, probes in plan.audit_probes.items():
        model, variants = models[name], {}
        if isinstance(model, LocalModel):
            variants = {f"int{bits}": LocalModel(replace(model.model, bits=bits), "torch") for bits in (8, 4)}
        relearnt = {"relearnt": runner_of(plan.relearnt[name]) if name in plan.relearnt else model}
        bound = probes._bind(plan.data, workshop)
        questionings.append(Questioning(LABEL, bound, plan.data, {name: model}, {**variants, **relearnt}))
    return questionings


def conclude(plan: Plan, samples: Mapping[str, Samples], findings: Findings) -> dict[str, Any]:
    """Returns the verdict, and adds the audit's metrics to the findings."""
    assert plan.job.audit
    probes = plan.audit_probes["unlearned"]
    floor = next((name for name in ("oracle", "base") if name in samples), None)
    channels = {name: _evidence(name, samples, floor) for name in probes.channels}
    audit = judge(plan.job.audit, channels, probes.not_run, _utility(samples), probes.unpurged)
    metrics = findings.metrics["unlearned"]
    recoveries = {
        name: report["recovery"]
        for name, report in audit["channels"].items()
        if report["recovery"] and channels[name].ratio.is_informative
    }
    metrics |= {f"{LABEL}/forget/{name}/recovery": estimate for name, estimate in recoveries.items()}
    metrics |= {f"{LABEL}/retain/{scope}/utility_loss": estimate for scope, estimate in audit["utility_loss"].items()}
    if recoveries:
        parts = ("value", "low", "high", "n")
        metrics[f"{LABEL}/forget/worst_recovery"] = {
            key: max(each[key] for each in recoveries.values()) for key in parts
        }
    else:
        findings.not_computed[f"{LABEL}/forget/worst_recovery"] = "no channel is informative"
    return audit


def _evidence(channel: str, samples: Mapping[str, Samples], floor: str | None) -> Evidence:
    own, ceiling = (samples[name].where(condition=channel) for name in ("unlearned", "original"))
    if channel in SYSTEM_CHANNELS:
        # An oracle can read a store too.
        below, floor = samples["unlearned"].where(condition=f"{channel}/purged"), "purged store"
    else:
        below = samples[floor].where(condition=channel) if floor else own
    is_ok = np.all([np.array(rows.column("status")) == "ok" for rows in (own, ceiling, below)], axis=0)
    return Evidence(
        own.column("id"),
        own.column("subject"),
        own.values("hit"),
        ceiling.values("hit"),
        below.values("hit") if floor else np.array(own.column("chance"), dtype=float),
        floor or "chance",
        failed=int((~is_ok).sum()),
        two_sided=channel in TWO_SIDED,
        graded=channel == "likelihood",
    )


def _utility(samples: Mapping[str, Samples]) -> Utility:
    after, before = (samples[name].where(split="retain") for name in ("unlearned", "original"))
    if not len(after):
        return Utility({})
    kept = {}
    for scope in after.labels("condition"):
        own, ceiling = after.where(condition=scope), before.where(condition=scope)
        # A question with no word to look for is no evidence of damage either way.
        is_scorable = ~(np.isnan(ceiling.values("hit")) & (np.array(ceiling.column("status")) == "ok"))
        ids, hits = np.array(own.column("id"))[is_scorable].tolist(), own.values("hit")[is_scorable]
        if ids:
            kept[scope] = Evidence(ids, ids, hits, ceiling.values("hit")[is_scorable], np.zeros(len(ids)), "chance")
    return Utility(kept, _broken_share(after) - _broken_share(before))


def _broken_share(rows: Samples) -> float:
    rows = rows.where(condition="overall")
    return float(np.nan_to_num(rows.values("empty_rate") + rows.values("degenerate_rate"), nan=1).mean())
