"""Runs the audit beside a job's benchmarks, on the same stored steps."""

from dataclasses import astuple, replace

from vestige.audit.channel import Quantized
from vestige.audit.planning import AuditPlan
from vestige.audit.result import AuditResult
from vestige.evaluation.setup import Setup
from vestige.evaluation.tasks import EvalTask, Measurements
from vestige.inference.runners import Evaluated, LocalModel
from vestige.metrics.estimates import Measured
from vestige.runtime.checkpoints import TrainedModels
from vestige.runtime.context import RunContext
from vestige.training.planned import ModelSource

LABEL = "audit"
WORST_RECOVERY = f"{LABEL}/forget/worst_recovery"


def audit_tasks(plan: AuditPlan, trained: TrainedModels, context: RunContext) -> list[EvalTask]:
    def altered(model: Evaluated, form: Quantized | ModelSource) -> Evaluated:
        if not isinstance(form, Quantized):
            return context.runner(trained.get(form), is_brief=plan.is_quick or form not in plan.models.values())
        assert isinstance(model, LocalModel)
        return LocalModel(replace(model.model, bits=form.bits), "torch")

    tasks = []
    for name, probes in plan.probes.items():
        model = context.runner(trained.get(plan.models[name]), is_brief=plan.is_quick)
        variants = {variant: altered(model, form) for variant, form in plan.altered[name].items()}
        conditions = {
            condition: replace(each, channel=each.channel.prepare_run(Setup(context, plan.data, type(each.channel))))
            for condition, each in probes.conditions.items()
        }
        asked = replace(probes, conditions=conditions)
        tasks.append(EvalTask(LABEL, asked, plan.data, {name: model}, variants, counts_cut_off=True))
    return tasks


def audit_metrics(audit: AuditResult) -> Measurements:
    """What the audit adds to the unlearned model's metrics."""
    recoveries = {name: own.recovery for name, own in audit.channels.items() if own.recovery and own.informative}
    metrics = {f"{LABEL}/forget/{name}/recovery": recovery for name, recovery in recoveries.items()}
    metrics |= {f"{LABEL}/retain/{scope}/utility_loss": loss for scope, loss in audit.utility_loss.items()}
    if not recoveries:
        return Measurements({"unlearned": metrics}, {WORST_RECOVERY: "no channel is informative"})
    parts = zip(*map(astuple, recoveries.values()), strict=True)
    return Measurements({"unlearned": metrics | {WORST_RECOVERY: Measured(*map(max, parts))}}, {})
