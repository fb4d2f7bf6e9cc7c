"""One run's resources: its store, its executor and its given models."""

import logging
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from vestige.core.console import warn
from vestige.core.errors import require
from vestige.inference.backends.api import ApiModel, require_client
from vestige.inference.backends.choice import choose_backend
from vestige.inference.episodes import Helper
from vestige.inference.helpers.embedding import Embedder
from vestige.inference.helpers.labels import Labeller
from vestige.inference.helpers.nli import Classifier
from vestige.inference.runners import Evaluated, LocalModel, Runner
from vestige.models.files import ModelFiles, digest_model, files_of
from vestige.models.inspection import Inspection, inspect_once
from vestige.models.model import Model
from vestige.models.spec import ModelSpec
from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.devices import local_gpus
from vestige.runtime.executor import Executor
from vestige.runtime.local import LocalExecutor
from vestige.runtime.on_ray.cluster import Cluster, is_given
from vestige.runtime.on_ray.executor import RayExecutor
from vestige.runtime.on_ray.nodes import check_nodes
from vestige.runtime.settings import Engine, Resources, Where
from vestige.store.layout import Store
from vestige.store.paths import StorePath
from vestige.training.manifest import require_whole
from vestige.training.method import runs_model
from vestige.training.planned import Training

_log = logging.getLogger(__name__)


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
        files,
        digest,
        spec.dtype or ("bfloat16" if on_gpu else "float32"),
        spec.system_prompt,
        spec.max_length,
        tags=spec.tags,
        date=spec.date,
    )


class RunContext(ExitStack):
    def __init__(
        self, store: str, engine: Engine, resources: Resources, where: Where, beside: int = 0, is_sweep: bool = False
    ) -> None:
        """`beside` is the number of trials of a sweep that share the cluster, or 0 outside an actor of Tune."""
        super().__init__()
        self.engine, self.where, self._beside, self._is_sweep = engine, where, beside, is_sweep
        self._hang_seconds = resources.hang_seconds
        alone = Resources(strategy=resources.strategy, memory_gb=resources.memory_gb)
        self.resources = alone if where == "local" else resources
        if resources.widest > self.resources.widest and not beside:
            warn("A local run has one worker and at most one GPU, whatever resources says. The results are the same.")
        self.store = Store.open(store)
        self.steps: list[StepReport] = []
        self._helpers: dict[Helper, Runner] = {}
        self._models: dict[ModelSpec, Model] = {}
        self._inspections: dict[ModelSpec, Inspection] = {}

    def __enter__(self) -> Self:
        self.scratch = self.enter_context(self.store.in_use())
        # It starts or joins Ray only when it is first used.
        self.cluster = self.enter_context(Cluster(self.resources.gpus, self.resources.wait_seconds, self._logs_folder))
        self.executor: Executor = LocalExecutor(self._hang_seconds if self._beside else None)
        if self._needs_ray():
            self.executor = RayExecutor(self.cluster, self.scratch, self._hang_seconds)
        _log.debug("The store is %s, and the stages run on the %s", self.store.root, type(self.executor).__name__)
        return self

    def _needs_ray(self) -> bool:
        if self.where != "auto":
            return self.where == "ray"
        # A sweep's driver must hold no memory on the GPU that its trials will use.
        return is_given() or self.resources.need_ray or local_gpus() > (0 if self._is_sweep else 1)

    def _logs_folder(self) -> Path:
        """Named as unfinished work is, so that `store prune` and `store purge` remove it."""
        return self.store.scratch.path / f"run-{uuid.uuid4().hex}"

    def claim(self, checkpoint: StorePath) -> None:
        """Keeps another job's sweep from dropping it while this job runs."""
        (self.scratch / f"uses-{checkpoint.name}").write(b"used")

    def is_claimed_by_another(self, checkpoint: StorePath) -> bool:
        others = self.store.at_work() - {self.scratch.name}
        return any((self.store.scratch / job / f"uses-{checkpoint.name}").exists() for job in others)

    def model(self, spec: ModelSpec) -> Model:
        """A language model that can be run as it was saved."""
        return replace(self.located(spec), frame=self.inspection(spec).frame)

    def inspection(self, spec: ModelSpec) -> Inspection:
        if spec not in self._inspections:
            self._inspections[spec] = inspect_once(self.located(spec), self.store.digests)
        return self._inspections[spec]

    def located(self, spec: ModelSpec) -> Model:
        """Any model, not yet inspected."""
        if spec not in self._models:
            files = files_of(spec)
            for each in filter(None, [files, files.base]):
                if each.folder.parent == self.store.models.path:
                    self.claim(self.store.models / each.folder.name)
                require_whole(each.folder)
            self._models[spec] = model_of(spec, files, digest_model(files, self.store.digests), self.executor.on_gpu)
        return self._models[spec]

    def helper(self, helper: Helper | Runner) -> Runner:
        if not isinstance(helper, Helper):
            return helper
        if helper not in self._helpers:
            require(
                helper.role == "language" or not helper.spec.is_api, f"The {helper.role} model cannot be behind an API."
            )
            kinds: dict[str, Any] = {"embedding": Embedder, "nli": Classifier, "labels": Labeller}
            kind = kinds.get(helper.role)
            self._helpers[helper] = kind(self.located(helper.spec)) if kind else self.runner(helper.spec)
        return self._helpers[helper]

    def runner(self, spec: ModelSpec, is_brief: bool = False) -> Evaluated:
        """A model that is asked little is not worth a start of vLLM, unless it needs several GPUs."""
        if spec.is_api:
            require_client()
            ApiModel(spec).secret()
            return ApiModel(spec)
        model, wanted = self.model(spec), spec.backend or self.engine.backend
        if is_brief and wanted == "auto" and self.resources.gpus_per_replica == 1:
            wanted = "torch"
        return LocalModel(model, choose_backend(wanted, self.executor.on_gpu, model.files, self.inspection(spec)))

    def train_share(self, training: Training) -> Share:
        capacity = self.capacity
        if not runs_model(training.method):
            return replace(self._share(1), gpus=0)
        default = min(capacity.running, training.settings.batch_size) if capacity.on_gpu and not self._beside else 1
        return self._share(self.resources.train_workers or max(1, default))

    def rollout_share(self, probes: int, runners: Sequence[Runner]) -> Share:
        capacity = self.capacity
        if runners[0].backend == "openai":
            # One actor, so that the bound on concurrent requests holds for the whole run.
            return Share(1, 1, 0)
        gpus = self.resources.gpus_per_replica if runners[0].backend == "vllm" else 1
        # By default, no replica loads a model for a handful of rows.
        default = min(capacity.running // gpus, probes // 64)
        if not capacity.on_gpu and all(map(_is_tiny, runners)):
            default = max(default, min(capacity.most_workers, probes // 2048))
        share = self._share(min(self.resources.replicas or (1 if self._beside else max(1, default)), probes))
        return replace(share, gpus=share.gpus * gpus)

    @cached_property
    def capacity(self) -> Capacity:
        capacity, resources = self.executor.capacity, self.resources
        capacity.check(resources.train_workers, "train_workers")
        capacity.check(resources.replicas, "replicas", resources.gpus_per_replica)
        if capacity.is_spread and not self._beside:
            marker = self.scratch / "shared"
            marker.write(b"shared")
            given = [model.files for model in self._models.values() if not (model.files.hub_id or model.files.remote)]
            check_nodes([marker, *(StorePath.of(next(files.folder.glob("*config.json"))) for files in given)])
        return capacity

    def _share(self, workers: int) -> Share:
        """In a trial, it leaves room for every other trial's widest stage."""
        everyone = self._beside * self.resources.widest if self._beside and self.where == "ray" else workers
        return replace(self.capacity.share(everyone), workers=workers)


def _is_tiny(runner: Runner) -> bool:
    """So small that Python takes most of the time, and more processes help where more threads do not."""
    if not isinstance(runner, LocalModel) or runner.backend != "torch":
        return False
    return sum(path.stat().st_size for path in runner.model.files.weights_folder.glob("*.safetensors")) < 2**26
