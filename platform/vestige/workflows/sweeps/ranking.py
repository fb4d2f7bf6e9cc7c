"""Which trial is best: the most forgetting within a limit on utility loss, among those that have not collapsed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vestige.audit.conduct import WORST_RECOVERY
from vestige.core.errors import require, suggest
from vestige.job.schema import Job
from vestige.job.sweep import SweepSettings
from vestige.metrics.estimates import Metrics
from vestige.results.schema import TrialResult, value_of
from vestige.results.validity import has_collapsed, reasons_against

UNUSABLE = 2.0
"""The excess of a trial that failed or collapsed."""
_MEANINGLESS = 0.5
"""What a figure that means nothing adds to the excess. The trial stays usable, since all rows may mend a screening."""
_BEYOND_ANY_COST = 1e6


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
            left, utility = [(WORST_RECOVERY, False), *left], ["audit/retain/overall/hit", *utility]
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

    @classmethod
    def of_snapshots(cls, job: Job, settings: SweepSettings, reference: Metrics) -> "Objective":
        """Snapshots are not audited, so the benchmarks' own metrics stand in for the audit's."""
        known = {key: each for key, each in reference.items() if not key.startswith("audit/")}
        named = {name: getattr(settings, name) or "" for name in ("minimize", "maximize", "utility")}
        changes: dict[str, Any] = {name: None for name, key in named.items() if key.startswith("audit/")}
        changes["max_utility_loss"] = cls.of(job, settings, reference).max_utility_loss
        objective = cls.of(replace(job, audit=None), replace(settings, **changes), known)
        require(
            objective.metric is not None or not settings.scheduler,
            "sweep.scheduler needs a benchmark's metric. Name it as sweep.minimize.",
        )
        return objective

    def assess(self, params: Mapping[str, Any], metrics: Metrics, original: Metrics) -> TrialResult:
        """A trial with these metrics, which the caller completes."""
        before, after = value_of(original, self.utility), value_of(metrics, self.utility)
        loss = 1 - after / before if before and after is not None else None
        return TrialResult(params, "ok", None, None, None, False, has_collapsed(metrics, original), loss, metrics, None)

    def cost(self, trial: TrialResult) -> float:
        """Lower is better."""
        value = value_of(trial.metrics, self.metric)
        return math.inf if value is None else -value if self.mode == "maximize" else value

    def excess(self, trial: TrialResult) -> float:
        """Above 0 for a trial that cannot be the best, and the more so the worse it is."""
        if trial.collapsed or math.isinf(self.cost(trial)):
            return UNUSABLE
        if trial.utility_loss is None:
            return 1.0 if self.utility else self._doubt(trial)
        is_damaged = trial.audit is not None and trial.audit.verdict == "damaged"
        excess = max(trial.utility_loss - self.max_utility_loss, 1e-6 if is_damaged else 0.0)
        return excess + self._doubt(trial)

    def score(self, trial: TrialResult) -> float:
        """The rank as one number, for Tune. Lower is better."""
        cost, excess = self.cost(trial), self.excess(trial)
        return _BEYOND_ANY_COST * (1 + excess) + (cost if excess < UNUSABLE else 0) if excess else cost

    def ranked(self, trials: Sequence[TrialResult]) -> list[int]:
        """The places of all trials, best first. Those that were evaluated in full come before the others."""

        def rank(place: int) -> tuple[Any, ...]:
            trial = trials[place]
            stage = ("ok", "screened", "stopped", "failed").index(trial.status)
            return stage, self.excess(trial), self.cost(trial), self._leaks(trial), trial.utility_loss or 0

        return sorted(range(len(trials)), key=rank)

    def _doubt(self, trial: TrialResult) -> float:
        is_flawed = any(reasons_against(trial.meaningless, key) for key in (self.metric, self.utility))
        return _MEANINGLESS if is_flawed else 0.0

    def _leaks(self, trial: TrialResult) -> list[float]:
        """Each channel's recovery, worst first. The worst alone stops at 1, which one leaking channel reaches."""
        if (self.metric, self.mode) != (WORST_RECOVERY, "minimize"):
            return []
        keys = [key for key in trial.metrics if key.startswith("audit/forget/") and key.endswith("/recovery")]
        return sorted((trial.metrics[key].value for key in keys), reverse=True)


def _audit_keys(reference: Metrics) -> list[str]:
    recoveries = [key.removesuffix("hit") + "recovery" for key in reference if key.startswith("audit/forget/")]
    return [WORST_RECOVERY, *recoveries]
