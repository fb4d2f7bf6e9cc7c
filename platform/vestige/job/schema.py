"""A validated job. Settings that belong to one component are defined beside it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vestige.audit.planning import Audit
from vestige.core.errors import require
from vestige.core.sections import to_section
from vestige.data.source import DataSource
from vestige.evaluation.benchmark import Benchmark
from vestige.models.spec import ModelSpec
from vestige.runtime.settings import Engine, Resources
from vestige.training.method import Method, Search
from vestige.training.settings import TrainSettings, UnlearnSettings


@dataclass(frozen=True)
class Tracking:
    uri: str | None = None
    text: bool | None = None


@dataclass(frozen=True)
class Request:
    """The deletion request, as the evidence shows it."""

    id: str | None = None
    received: str | None = None
    by: str | None = None
    note: str | None = None
    queue: dict[str, str] | None = None
    """For several requests that are served together: when each was received, by its id, which is also its subject."""

    def __post_init__(self) -> None:
        for id_ in self.queue or ():
            require(
                bool(re.fullmatch(r"\w[\w .-]{0,63}", id_)),
                f"the id '{id_}' names a folder, so it may hold only letters, digits, spaces and _-.",
            )


@dataclass(frozen=True)
class Data:
    name: str
    source: DataSource

    def section(self) -> dict[str, Any]:
        return {"name": self.name, **to_section(self.source)}


@dataclass(frozen=True)
class Preparation:
    """A first training, on other data than the job's. Its result is the base."""

    data: Data
    settings: TrainSettings
    replay: bool
    """Each example of the fine-tuning is paired with one of its rows, or that would undo it."""

    def section(self) -> dict[str, Any]:
        return {"data": self.data.section(), "replay": self.replay, **to_section(self.settings)}


@dataclass(frozen=True)
class Recipe:
    """Where retraining starts, and where its settings are from."""

    base: ModelSpec
    why: str
    sources: Mapping[str, str] = field(default_factory=dict)
    """By setting. It is empty where the job itself teaches the original."""
    unknown: frozenset[str] = frozenset()
    """The settings that only the model can show."""


@dataclass(frozen=True)
class Unlearning:
    method_name: str
    method: Method
    settings: UnlearnSettings
    start: ModelSpec | None
    given: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys that the job states."""
    recipe: Recipe | None = None

    @property
    def is_search(self) -> bool:
        return isinstance(self.method, Search)

    @property
    def attempts(self) -> Sequence[Method]:
        return self.method.attempts() if isinstance(self.method, Search) else [self.method]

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
    audit: Audit | None
    engine: Engine
    resources: Resources
    store: str
    tracking: Tracking
    request: Request | None = None
    prepare: Preparation | None = None

    def __post_init__(self) -> None:
        teaches = bool(self.pretrain or self.finetune)
        needs_model = teaches or self.unlearn or not (self.models or self.unlearned)
        require(bool(self.model) or not needs_model, "model is missing: give a hub id or a folder.")
        require(not (self.unlearn and self.unlearned), "Give either unlearn or unlearned, not both.")
        require(teaches or not self.prepare, "prepare comes before finetune or pretrain, and the job has neither.")
        start = self.unlearn.start if self.unlearn else None
        trained = [self.model] if teaches else []
        trained += [start or self.model] if self.unlearn else []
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
        require(
            bool(self.audit) or not (self.unlearn and self.unlearn.is_search),
            "A search for the strength ends with an audit. Leave out audit: false, or name a method.",
        )
        require(0 <= self.seed < 2**63, "seed must be a whole number from 0 up.")

    @property
    def classes(self) -> list[type]:
        """Those that may be a user's own code."""
        parts = [*([self.unlearn.method] if self.unlearn else []), *(use.benchmark for use in self.benchmarks.values())]
        return [*map(type, parts), *(self.audit.channels.values() if self.audit else ())]

    def resolved(self) -> dict[str, Any]:
        """A job file with every default filled in and every path absolute."""
        sections = {
            **vars(self),
            "audit": self.audit and self.audit.settings,
            "data": self.data.section(),
            "prepare": self.prepare and self.prepare.section(),
            "unlearn": self.unlearn and self.unlearn.section(),
            "benchmarks": {label: use.section() for label, use in self.benchmarks.items()},
        }
        return {key: to_section(value) for key, value in sections.items() if value is not None}
