"""Runs the training loop on Ray Train. Ray's controller imports this module, so it imports no torch."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError, UserCallback
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from vestige.core.environment import set_defaults, silence_dependencies
from vestige.core.errors import RunError
from vestige.runtime.devices import OutOfMemory, stopping_if_training_runs_out
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events
from vestige.runtime.on_ray.quiet import quieten
from vestige.runtime.pickling import pack

if TYPE_CHECKING:
    from vestige.runtime.on_ray.assignment import Assignment
    from vestige.training.loop import Point, Trained

RESTARTS = 3


def train_on_ray(cluster: Cluster, assignment: Assignment, on_step: Callable[[Point], None]) -> Trained:
    from vestige.training.loop import Trained

    # One process fewer to start: a worker that is preempted resumes like any other that dies.
    set_defaults({"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"})
    # The next stage waits until Ray Train has seen that the workers are done.
    set_defaults({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"})
    share, scratch = assignment.share, assignment.scratch
    assignment.marker.write(b"started")
    trainer = DataParallelTrainer(
        partial(_start, pack(assignment, type(assignment.task.method)), cluster.events),
        backend_config=_SharedGpus(),
        scaling_config=ScalingConfig(
            num_workers=share.workers,
            use_gpu=bool(share.gpus),
            resources_per_worker={"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {}),
        ),
        # A restarted worker finds its progress in the store, so Ray keeps nothing that a later run needs.
        run_config=RunConfig(
            name=f"train-{assignment.output.name[:12]}-{uuid.uuid4().hex[:4]}",
            storage_path=scratch.key,
            storage_filesystem=scratch.filesystem,
            failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=RESTARTS),
            callbacks=[_PassOnCurve(cluster.events)],
        ),
    )
    quieten("ray.train")

    def on_event(event: list[Point] | Exception) -> None:
        if isinstance(event, Exception):
            raise event
        for point in event:
            on_step(point)

    try:
        return Trained(**cluster.watch(trainer.fit, on_event).metrics["trained"])
    except TrainingFailedError as error:
        raise RunError(
            f"Training failed or hung {RESTARTS + 1} times. Running the job again resumes it.\n{error}"
        ) from error


class _PassOnCurve(UserCallback):
    """It runs in Ray Train's controller, and only the driver writes to MLflow and to the terminal."""

    def __init__(self, events: Events) -> None:
        self._events = events

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        self._events.put(metrics[0]["new_points"])


class _SharedGpusBackend(Backend):
    share_cuda_visible_devices = True  # NCCL must see a node's other GPUs to reach them directly.


class _SharedGpus(BackendConfig):
    """In place of TorchTrainer's backend, whose rendezvous listens on every address, even for one worker."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpusBackend


def _start(assignment: bytes, events: Events) -> None:
    silence_dependencies()
    from vestige.runtime.on_ray.train_worker import train_in_worker

    own: Assignment = pickle.loads(assignment)

    def work() -> None:
        try:
            with stopping_if_training_runs_out():
                train_in_worker(own)
        except OutOfMemory as error:
            if own.share.workers == 1:
                raise
            # The driver stops on this. The other workers wait for this one, and Ray ends them only if it fails.
            events.put(error)
            raise RuntimeError("A worker ran out of memory.") from error

    events.attempt(work)
