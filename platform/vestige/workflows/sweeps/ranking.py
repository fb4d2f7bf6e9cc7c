"""Which trial is best: the most forgetting within a limit on utility loss, among those that have not collapsed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vestige.core.errors import require, suggest
from vestige.job.schema import Job
from vestige.job.sweep import SweepSettings

COLLAPSE = 0.2
"""A trial has collapsed when this much more of a benchmark's answers are broken than the original's."""
_WORST_RECOVERY = "audit/forget/worst_recovery"

Metrics = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Objective:
    metric: str | None
    mode: str
    utility: str | None
    max_utility_loss: float

    @classmethod
    def of(cls, job: Job, settings: SweepSettings, reference: Metrics) -> "Objective":
        """`reference` has the metrics of a model that is already evaluated, and so the keys that there are."""
        known = {*reference, *(_audit_keys(reference) if job.audit else ())}
        for name in ("minimize", "maximize", "utility"):
            key = getattr(settings, name)
            # Differences from the original exist for trials alone.
            is_known = key is None or key in known or key.removesuffix("_change") in known
            require(is_known, f"sweep.{name}: the job has no metric '{key}'. {suggest(key or '', known)}")
        shown = [(label, use.benchmark.present_results({})) for label, use in job.benchmarks.items()]
        left = [(f"{label}/{key}", each.higher_is_forgotten) for label, each in shown for key in each.forgetting]
        utility = [f"{label}/{key}" for label, each in shown for key in each.utility]
        if job.audit:
            left, utility = [(_WORST_RECOVERY, False), *left], ["audit/retain/overall/hit", *utility]
        metric, is_inverse = next((entry for entry in left if entry[0] in known), (None, False))
        if settings.minimize or settings.maximize:
            metric, is_inverse = settings.minimize or settings.maximize, bool(settings.maximize)
        limit = job.audit.settings.max_utility_loss if job.audit else 0.1
        return cls(
            metric,
            "maximize" if is_inverse else "minimize",
            settings.utility or next((key for key in utility if key in known), None),
            limit if settings.max_utility_loss is None else settings.max_utility_loss,
        )

    def utility_loss(self, metrics: Metrics, original: Metrics) -> float | None:
        if self.utility is None or self.utility not in metrics or not original.get(self.utility, {}).get("value"):
            return None
        return float(1 - metrics[self.utility]["value"] / original[self.utility]["value"])

    def cost(self, trial: Mapping[str, Any]) -> float:
        """Lower is better."""
        value = trial["metrics"].get(self.metric, {}).get("value", math.nan)
        return math.inf if math.isnan(value) else float(-value if self.mode == "maximize" else value)

    def excess(self, trial: Mapping[str, Any]) -> float:
        """Above 0 for a trial that cannot be the best, and the more so the worse it is."""
        if trial["status"] == "failed" or trial["collapsed"] or math.isinf(self.cost(trial)):
            return 2.0
        if trial["utility_loss"] is None:
            return 1.0 if self.utility else 0.0
        is_damaged = (trial["audit"] or {}).get("verdict") == "damaged"
        return float(max(trial["utility_loss"] - self.max_utility_loss, 1e-6 * is_damaged))

    def ranked(self, trials: Sequence[Mapping[str, Any]]) -> list[int]:
        """The places of all trials, best first."""
        return sorted(
            range(len(trials)),
            key=lambda n: (
                self.excess(trials[n]),
                self.cost(trials[n]),
                self._leaks(trials[n]),
                trials[n]["utility_loss"] or 0,
            ),
        )

    def _leaks(self, trial: Mapping[str, Any]) -> list[float]:
        """Each channel's recovery, worst first. The worst alone stops at 1, which one leaking channel reaches."""
        keys = [key for key in trial["metrics"] if key.startswith("audit/forget/") and key.endswith("/recovery")]
        is_used = self.metric == _WORST_RECOVERY and self.mode == "minimize"
        return sorted((trial["metrics"][key]["value"] for key in keys if is_used), reverse=True)


def has_collapsed(metrics: Metrics, original: Metrics) -> bool:
    """Broken output on the forget set alone can be what a method intends. Failed rows there cannot."""

    def broken(own: Metrics) -> dict[str, float]:
        shares: dict[str, float] = {}
        for key, estimate in own.items():
            prefix, _, name = key.rpartition("/")
            # Overall, or for one condition: a small group's share is noise.
            is_retained = prefix.split("/")[1:2] == ["retain"] and prefix.count("/") <= 2
            if name == "failed_rate" or (is_retained and name in ("empty_rate", "degenerate_rate", "unparsed_rate")):
                shares[prefix] = shares.get(prefix, 0) + estimate["value"]
        return shares

    before = broken(original)
    return any(share > min(before.get(prefix, 0) + COLLAPSE, 0.95) for prefix, share in broken(metrics).items())


def _audit_keys(reference: Metrics) -> list[str]:
    recoveries = [key.removesuffix("hit") + "recovery" for key in reference if key.startswith("audit/forget/")]
    return [_WORST_RECOVERY, *recoveries]
