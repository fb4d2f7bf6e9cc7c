"""A run's result, as frozen records. Their fields are the keys of summary.json.

A field whose default is None is left out of the file while it is None.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vestige.audit.result import AuditResult
from vestige.job.sweep import trial_name
from vestige.metrics.estimates import Metrics
from vestige.runtime.checkpoints import Checkpoint
from vestige.runtime.context import StepReport

Invalid = Mapping[str, Sequence[str]]
"""By a benchmark's label, why some of its figures mean nothing."""
Meaningless = Mapping[str, Sequence[str]]
"""By such a reason, the keys of one model's metrics that it concerns."""


@dataclass(frozen=True, kw_only=True)
class ModelResult:
    path: str
    digest: str
    dtype: str | None
    prompt_format: Mapping[str, Any]
    trust: Mapping[str, bool] | None = None
    base: str | None = None
    backend: str
    metrics: Metrics
    meaningless: Meaningless | None = None


@dataclass(frozen=True)
class Provenance:
    code_path: str
    code_digest: str | None
    commit: str | None
    versions: Mapping[str, str]
    data_digest: str
    benchmarks: Mapping[str, Mapping[str, Any]]
    settings_digest: str


@dataclass(frozen=True)
class MlflowLink:
    uri: str
    run_id: str | None
    error: str | None = None


@dataclass(frozen=True)
class CurvePoint:
    step: int
    metrics: Metrics


@dataclass(frozen=True)
class TrialResult:
    params: Mapping[str, Any]
    status: Literal["ok", "screened", "stopped", "failed"]
    path: str | None
    results: str | None
    run_id: str | None
    cached: bool
    collapsed: bool
    utility_loss: float | None
    metrics: Metrics
    audit: AuditResult | None
    error: str | None = None
    stopped_at: int | None = None
    meaningless: Meaningless | None = None

    @classmethod
    def failed(cls, params: Mapping[str, Any], error: str) -> "TrialResult":
        return cls(params, "failed", None, None, None, False, False, None, {}, None, error)

    @property
    def name(self) -> str:
        return trial_name(self.params)


@dataclass(frozen=True)
class SweepResult:
    metric: str | None
    mode: str
    utility: str | None
    max_utility_loss: float
    best: int | None


@dataclass(frozen=True)
class Attempt:
    method: str
    settings: Mapping[str, Any]
    path: str
    verdict: str
    reasons: Sequence[str]
    seconds_a_row: float | None
    run_id: str | None


@dataclass(frozen=True)
class Retraining:
    rows: int
    seconds_an_epoch: int | None


@dataclass(frozen=True)
class SearchResult:
    attempts: Sequence[Attempt]
    chosen: int
    retraining: Retraining


@dataclass(frozen=True)
class Spread:
    mean: float
    sd: float | None
    n: int
    invalid: bool = False
    """It means nothing at some seed."""


@dataclass(frozen=True)
class SeedRun:
    seed: int
    results: str
    run_id: str | None
    verdict: str | None


@dataclass(frozen=True)
class SeedsResult:
    runs: Sequence[SeedRun]
    shown: int
    metrics: Mapping[str, Mapping[str, Spread]]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    format: int
    name: str
    path: str
    models: Mapping[str, ModelResult]
    checkpoints: Sequence[Checkpoint]
    steps: Sequence[StepReport]
    provenance: Provenance
    not_computed: Mapping[str, str]
    invalid: Invalid | None = None
    """None in a summary of format 1, whose experiment was not checked."""
    audit: AuditResult | None = None
    curves: Sequence[CurvePoint] | None = None
    search: SearchResult | None = None
    trials: Sequence[TrialResult] | None = None
    sweep: SweepResult | None = None
    seeds: SeedsResult | None = None
    mlflow: MlflowLink | None = None

    @property
    def main_name(self) -> str:
        """Of the model that the run is about."""
        return next(name for name in ("unlearned", "original", *self.models) if name in self.models)

    @property
    def main_model(self) -> ModelResult:
        return self.models[self.main_name]

    @property
    def best(self) -> TrialResult | None:
        return self.trials[self.sweep.best] if self.trials and self.sweep and self.sweep.best is not None else None

    @property
    def unlearned_path(self) -> str | None:
        """Of a sweep, the best trial's."""
        chosen = self.best if self.sweep else self.models.get("unlearned")
        return chosen.path if chosen else None

    @property
    def verdict(self) -> str | None:
        """Of a sweep, the best trial's."""
        audit = (self.best.audit if self.best else None) if self.sweep else self.audit
        return audit.verdict if audit else None

    @property
    def shown_folder(self) -> Path:
        """Where its samples and its evidence are. A run over seeds has a folder for each, and shows one."""
        return Path(self.path, "seeds", str(self.seeds.shown)) if self.seeds else Path(self.path)


def value_of(metrics: Metrics, key: str | None) -> float | None:
    return metrics[key].value if key and key in metrics else None
