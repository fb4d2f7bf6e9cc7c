"""Runs the audit beside a job's benchmarks, on the same stored steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vestige.audit.channel import Channel, Quantized
from vestige.audit.evidence import Evidence
from vestige.audit.planning import AuditPlan
from vestige.audit.probes import PURGED
from vestige.audit.verdict import Utility, judge
from vestige.evaluation.questioning import Findings, Questioning
from vestige.evaluation.setup import Setup
from vestige.inference.runners import Evaluated, LocalModel
from vestige.metrics.estimates import Floats
from vestige.metrics.samples import Samples
from vestige.runtime.checkpoints import Checkpoints
from vestige.runtime.workshop import Workshop
from vestige.training.planned import ModelSource

LABEL = "audit"


def audit_questionings(plan: AuditPlan, checkpoints: Checkpoints, workshop: Workshop) -> list[Questioning]:
    def altered(model: Evaluated, form: Quantized | ModelSource) -> Evaluated:
        if not isinstance(form, Quantized):
            return workshop.runner(checkpoints.get(form))
        assert isinstance(model, LocalModel)
        return LocalModel(replace(model.model, bits=form.bits), "torch")

    questionings = []
    for name, probes in plan.probes.items():
        model = workshop.runner(checkpoints.get(plan.models[name]))
        variants = {variant: altered(model, form) for variant, form in plan.altered[name].items()}
        channels = {
            condition: channel.prepare_run(Setup(workshop, plan.data, type(channel)))
            for condition, channel in probes.channels.items()
        }
        asked = replace(probes, channels=channels)
        questionings.append(Questioning(LABEL, asked, plan.data, {name: model}, variants, counts_cut_off=True))
    return questionings


def conclude(plan: AuditPlan, samples: Mapping[str, Samples], findings: Findings) -> dict[str, Any]:
    """Returns the verdict, and adds the audit's metrics to the findings."""
    channels = {name: _evidence(name, channel, samples, plan.floor) for name, channel in plan.channels.items()}
    unpurged = [name for name, channel in plan.channels.items() if channel.around_weights and not channel.is_purged]
    audit = judge(plan.settings, channels, plan.not_run, _utility(samples), unpurged)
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


def _evidence(name: str, channel: Channel, samples: Mapping[str, Samples], floor: str | None) -> Evidence:
    own, ceiling = (samples[model].where(condition=name) for model in ("unlearned", "original"))
    if channel.around_weights:
        # An oracle can read a store too.
        below, floor = samples["unlearned"].where(condition=name + PURGED), "purged store"
    else:
        below = samples[floor].where(condition=name) if floor else own
    is_ok = np.all([np.array(rows.column("status")) == "ok" for rows in (own, ceiling, below)], axis=0)
    return Evidence(
        own.column("id"),
        own.column("subject"),
        own.values("hit"),
        ceiling.values("hit"),
        below.values("hit") if floor else np.array(own.column("chance"), dtype=float),
        floor or "chance",
        failed=int((~is_ok).sum()),
        two_sided=channel.two_sided,
        graded=channel.graded,
        cut_off=_cut_off(own, samples["unlearned"].where(condition="direct")),
    )


def _cut_off(own: Samples, direct: Samples) -> Floats:
    """Where an earlier release did not store it, the direct answer to the same question stands in."""
    by_id = dict(zip(direct.column("id"), direct.values("cut_off"), strict=True))
    known = own.values("cut_off")
    return np.nan_to_num(np.where(np.isnan(known), [by_id.get(id_, 0) for id_ in own.column("id")], known))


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
