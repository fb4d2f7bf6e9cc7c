"""A validated job. Settings that belong to one component are defined beside it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from vestige.audit.settings import AuditSettings
from vestige.benchmark import Benchmark
from vestige.data.source import DataSource
from vestige.errors import require
from vestige.job.fields import to_section
from vestige.models.spec import ModelSpec
from vestige.training.method import Method
from vestige.training.settings import Strategy, TrainSettings, UnlearnSettings

if TYPE_CHECKING:
    from vestige.job.sweep import Sweep


@dataclass(frozen=True)
class Engine:
    backend: Literal["auto", "vllm", "torch"] = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        require(self.batch_size is None or self.batch_size > 0, "batch_size must be at least 1.")


@dataclass(frozen=True)
class Resources:
    train_workers: int | None = None
    replicas: int | None = None
    gpus_per_replica: int = 1
    strategy: Strategy = "auto"

    def __post_init__(self) -> None:
        for key in ("train_workers", "replicas", "gpus_per_replica"):
            require(getattr(self, key) is None or getattr(self, key) > 0, f"{key} must be at least 1.")

    @property
    def widest(self) -> int:
        """The GPUs, or else workers, that one trial of a sweep holds at most."""
        return max(self.train_workers or 1, (self.replicas or 1) * self.gpus_per_replica)


@dataclass(frozen=True)
class Tracking:
    uri: str | None = None
    text: bool | None = None


@dataclass(frozen=True)
class Data:
    name: str
    source: DataSource

    def section(self) -> dict[str, Any]:
        return {"name": self.name, **to_section(self.source)}


@dataclass(frozen=True)
class Unlearning:
    method_name: str
    method: Method
    settings: UnlearnSettings
    start: ModelSpec | None

    def section(self) -> dict[str, Any]:
        start = {"start": to_section(self.start)} if self.start else {}
        return {"method": self.method_name, **to_section(self.method), **to_section(self.settings), **start}


@dataclass(frozen=True)
class BenchmarkUse:
    name: str
    benchmark: Benchmark
    data: Data | None

    def section(self) -> dict[str, Any]:
        return {"use": self.name, **to_section(self.benchmark), **({"data": self.data.section()} if self.data else {})}


@dataclass(frozen=True)
class Job:
    name: str
    seed: int
    model: ModelSpec | None
    data: Data
    pretrain: TrainSettings | None
    finetune: TrainSettings | None
    oracle: ModelSpec | bool
    base: ModelSpec | bool
    unlearn: Unlearning | None
    unlearned: ModelSpec | None
    models: dict[str, ModelSpec]
    benchmarks: dict[str, BenchmarkUse]
    audit: AuditSettings | None
    sweep: "Sweep | None"
    engine: Engine
    resources: Resources
    store: str
    tracking: Tracking

    def __post_init__(self) -> None:
        teaches = bool(self.pretrain or self.finetune)
        needs_model = teaches or self.unlearn or not (self.models or self.unlearned)
        require(bool(self.model) or not needs_model, "model is missing: give a hub id or a folder.")
        require(not (self.unlearn and self.unlearned), "Give either unlearn or unlearned, not both.")
        start = self.unlearn.start if self.unlearn else None
        trained = [self.model] * teaches + [start or self.model] * bool(self.unlearn)
        require(not any(spec and spec.is_api for spec in trained), "A model behind an API cannot be trained.")
        for key in ("oracle", "base"):
            require(
                getattr(self, key) is not True or teaches,
                f"{key}: true needs finetune or pretrain in the job. Otherwise give a model's hub id or folder.",
            )
        for name in self.models:
            require(
                name not in ("base", "original", "unlearned", "oracle"),
                f"models.{name}: that name is reserved. Choose another.",
            )
        require(not (self.audit and "audit" in self.benchmarks), "benchmarks.audit: that label is the audit's own.")
        require(0 <= self.seed < 2**63, "seed must be a whole number from 0 up.")

    def resolved(self) -> dict[str, Any]:
        """A job file with every default filled in and every path absolute."""
        sections = {
            **vars(self),
            "sweep": None,
            "data": self.data.section(),
            "unlearn": self.unlearn and self.unlearn.section(),
            "benchmarks": {label: use.section() for label, use in self.benchmarks.items()},
        }
        return {key: to_section(value) for key, value in sections.items() if value is not None}
