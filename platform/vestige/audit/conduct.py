"""Runs the audit beside a job's benchmarks, on the same stored steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vestige.audit.channel import Quantized
from vestige.audit.planning import AuditPlan
from vestige.audit.verdict import judge
from vestige.evaluation.setup import Setup
from vestige.evaluation.tasks import EvalTask, Findings
from vestige.inference.runners import Evaluated, LocalModel
from vestige.metrics.samples import Samples
from vestige.runtime.checkpoints import Checkpoints
from vestige.runtime.context import RunContext
from vestige.training.planned import ModelSource

LABEL = "audit"


def audit_tasks(plan: AuditPlan, checkpoints: Checkpoints, context: RunContext) -> list[EvalTask]:
    def altered(model: Evaluated, form: Quantized | ModelSource) -> Evaluated:
        if not isinstance(form, Quantized):
            return context.runner(checkpoints.get(form))
        assert isinstance(model, LocalModel)
        return LocalModel(replace(model.model, bits=form.bits), "torch")

    tasks = []
    for name, probes in plan.probes.items():
        model = context.runner(checkpoints.get(plan.models[name]))
        variants = {variant: altered(model, form) for variant, form in plan.altered[name].items()}
        channels = {
            condition: channel.prepare_run(Setup(context, plan.data, type(channel)))
            for condition, channel in probes.channels.items()
        }
        asked = replace(probes, channels=channels)
        tasks.append(EvalTask(LABEL, asked, plan.data, {name: model}, variants, counts_cut_off=True))
    return tasks


def conclude(plan: AuditPlan, samples: Mapping[str, Samples], findings: Findings) -> dict[str, Any]:
    """Returns the verdict, and adds the audit's metrics to the findings."""
    audit = judge(plan, samples)
    metrics = findings.metrics["unlearned"]
    recoveries = {
        name: report["recovery"]
        for name, report in audit["channels"].items()
        if report["recovery"] and report["informative"]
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
