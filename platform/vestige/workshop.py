"""One run's resources: its store, its cluster and its given models."""

import shutil
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vestige.backends.choice import choose_backend
from vestige.job.schema import Job
from vestige.models.files import ModelFiles, digest_model, locate
from vestige.models.model import Model
from vestige.models.spec import ModelSpec
from vestige.runners import LocalModel
from vestige.stages.capacity import Share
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
    def __init__(self, job: Job, cluster: Cluster) -> None:
        self.job, self.cluster = job, cluster
        self.store = Store.open(job.store)
        self.scratch = self.store.scratch(f"run-{uuid.uuid4().hex}")
        self.steps: list[StepReport] = []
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

    def runner(self, spec: ModelSpec) -> LocalModel:
        return LocalModel(
            self.model(spec), choose_backend(spec.backend or self.job.engine.backend, self.cluster.on_gpu)
        )

    def train_share(self, batch_size: int) -> Share:
        capacity = self._capacity
        default = min(capacity.running, batch_size) if capacity.on_gpu else 1
        return capacity.share(self.job.resources.train_workers or max(1, default))

    def rollout_share(self, probes: int) -> Share:
        capacity = self._capacity
        # By default, no replica loads a model for a handful of rows.
        default = max(1, min(capacity.running, probes // 64))
        return capacity.share(min(self.job.resources.replicas or default, probes))

    @cached_property
    def _capacity(self) -> Any:
        capacity = self.cluster.capacity
        for key in ("train_workers", "replicas"):
            capacity.check(getattr(self.job.resources, key), key)
        return capacity
