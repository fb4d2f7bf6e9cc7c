"""Runs the training loop on Ray Train. Ray's controller imports this module, so it imports no torch."""

from __future__ import annotations

import logging
import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from vestige.core.environment import set_defaults, take_over_process
from vestige.core.errors import RunError
from vestige.runtime.capacity import Share
from vestige.runtime.on_ray.allocator import runtime_env_for
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events
from vestige.runtime.pickling import pack
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask

RESTARTS = 3
_LEAVING_SECONDS = 30


class Crew(AbstractContextManager["Crew"]):
    """One run of Ray Train, whose workers take one step of a job after another. Starting them takes many seconds."""

    def __init__(self, cluster: Cluster, share: Share, scratch: StorePath, hang_seconds: int) -> None:
        self.share = share
        self._cluster, self._scratch, self._hang_seconds = cluster, scratch, hang_seconds
        self._start()

    def train(
        self, task: TrainTask, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained:
        is_first = not self._orders
        self._order(pack((task, output, scratch, self._hang_seconds), type(task.method)))
        for event in self._cluster.events_of(self._run):
            if isinstance(event, Exception):
                raise event
            if not isinstance(event, dict):
                return cast("Trained", event)
            on_step(event)
        if not is_first:
            # Earlier steps may have used up the restarts, and each step has its own.
            self._start()
            return self.train(task, output, scratch, on_step)
        error = self._run.exception()
        raise RunError(
            f"Training failed or hung {RESTARTS + 1} times. Running the job again resumes it.\n{error}"
        ) from error

    def dismiss(self) -> None:
        """The next stage need not wait: Ray starts it once the workers' resources are free."""
        self._order(b"")

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        # A private Ray ends with its workers. On a cluster that lives on, they must not outlast the run.
        with suppress(ray.exceptions.RayError):
            self.dismiss()
        if kind is None:
            wait([self._run], _LEAVING_SECONDS)

    def _order(self, work: bytes) -> None:
        self._orders += 1
        self._cluster.events.order(self._name, self._orders, work)

    def _start(self) -> None:
        # One process fewer to start: a worker that is preempted resumes like any other that dies.
        set_defaults({"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"})
        # The next stage waits until Ray Train has seen that the workers are done.
        set_defaults({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"})
        self._name, self._orders, share = f"ray-{uuid.uuid4().hex[:8]}", 0, self.share
        marker = self._scratch / "started"
        marker.write(b"started")
        trainer = _Trainer(
            partial(_start, pickle.dumps((self._name, share, marker)), self._cluster.events),
            backend_config=_SharedGpus(),
            scaling_config=ScalingConfig(
                num_workers=share.workers,
                use_gpu=bool(share.gpus),
                resources_per_worker={"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {}),
            ),
            # A restarted worker finds its checkpoint in the store, so Ray keeps nothing that a later run needs.
            run_config=RunConfig(
                name=self._name,
                storage_path=self._scratch.key,
                storage_filesystem=self._scratch.filesystem,
                failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=RESTARTS),
                worker_runtime_env=runtime_env_for(share),
            ),
        )
        trainer.is_private = self._cluster.is_private
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
        self._run = self._cluster.start(trainer.fit)


class _Trainer(DataParallelTrainer):
    is_private = False

    def _create_default_callbacks(self) -> list[Any]:
        """Each of these starts a process. We use no data set of Ray's here, and a private Ray leaves nothing behind."""
        unused = {"DatasetsCallback", *(["PlacementGroupCleanerCallback"] if self.is_private else [])}
        return [each for each in super()._create_default_callbacks() if type(each).__name__ not in unused]


class _SharedGpusBackend(Backend):
    share_cuda_visible_devices = True  # NCCL must see a node's other GPUs to reach them directly.


class _SharedGpus(BackendConfig):
    """In place of TorchTrainer's backend, whose rendezvous listens on every address, even for one worker."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpusBackend


def _start(arguments: bytes, events: Events) -> None:
    take_over_process()
    from vestige.runtime.on_ray.train_worker import serve

    crew, share, marker = pickle.loads(arguments)
    serve(crew, share, marker, events)
