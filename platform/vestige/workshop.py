"""One run's resources: its store, its cluster and its given models."""

import shutil
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vestige.backends.api import ApiModel
from vestige.backends.choice import choose_backend
from vestige.episodes import Helper
from vestige.errors import require
from vestige.helpers.embedding import Embedder
from vestige.helpers.nli import Classifier
from vestige.job.schema import Engine, Resources
from vestige.models.files import ModelFiles, digest_model, locate
from vestige.models.model import Model
from vestige.models.spec import ModelSpec
from vestige.runners import Evaluated, LocalModel, Runner
from vestige.stages.capacity import Capacity, Share
from vestige.stages.cluster import Cluster
from vestige.store import Store


@dataclass(frozen=True)
class StepReport:
    name: str
    cached: bool
    seconds: float
    work_seconds: float
    rows: int
    rows_reused: int


def model_of(spec: ModelSpec, files: ModelFiles, digest: str, on_gpu: bool) -> Model:
    return Model(
        files, digest, spec.dtype or ("bfloat16" if on_gpu else "float32"), spec.system_prompt, spec.max_length
    )


class Workshop:
    def __init__(self, store: str, engine: Engine, resources: Resources, cluster: Cluster) -> None:
        self.engine, self.resources, self.cluster = engine, resources, cluster
        self.store = Store.open(store)
        self.scratch = self.store.scratch(f"run-{uuid.uuid4().hex}")
        self.steps: list[StepReport] = []
        self._helpers: dict[Helper, Runner] = {}
        self._models: dict[ModelSpec, Model] = {}

    def __enter__(self) -> "Workshop":
        return self

    def __exit__(self, *_: Any) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def model(self, spec: ModelSpec) -> Model:
        if spec not in self._models:
            files = locate(spec.path, spec.revision)
            self._models[spec] = model_of(spec, files, digest_model(files, self.store.digests), self.cluster.on_gpu)
        return self._models[spec]

    def helper(self, helper: Helper | Runner) -> Runner:
        if not isinstance(helper, Helper):
            return helper
        if helper not in self._helpers:
            require(
                helper.role == "language" or not helper.spec.is_api, f"The {helper.role} model cannot be behind an API."
            )
            kinds: dict[str, Any] = {"embedding": Embedder, "nli": Classifier}
            kind = kinds.get(helper.role)
            self._helpers[helper] = kind(self.model(helper.spec)) if kind else self.runner(helper.spec)
        return self._helpers[helper]

    def runner(self, spec: ModelSpec) -> Evaluated:
        if spec.is_api:
            ApiModel(spec).secret()
            return ApiModel(spec)
        return LocalModel(self.model(spec), choose_backend(spec.backend or self.engine.backend, self.cluster.on_gpu))

    def train_share(self, batch_size: int) -> Share:
        capacity = self._capacity
        default = min(capacity.running, batch_size) if capacity.on_gpu else 1
        return capacity.share(self.resources.train_workers or max(1, default))

    def rollout_share(self, probes: int, only_api: bool) -> Share:
        capacity = self._capacity
        if only_api:
            # One actor, so that the bound on concurrent requests holds for the whole run.
            return Share(1, 1, 0)
        # By default, no replica loads a model for a handful of rows.
        default = max(1, min(capacity.running, probes // 64))
        return capacity.share(min(self.resources.replicas or default, probes))

    @cached_property
    def _capacity(self) -> Capacity:
        capacity = self.cluster.capacity
        for key in ("train_workers", "replicas"):
            capacity.check(getattr(self.resources, key), key)
        return capacity
