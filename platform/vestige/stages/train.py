"""Runs the training loop on Ray Train. Ray's controller imports this module, so it imports no torch."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from vestige.environment import set_defaults, take_over_process
from vestige.errors import RunError
from vestige.places import Place
from vestige.stages.capacity import Share
from vestige.stages.cluster import Cluster, send_by_value
from vestige.stages.events import Events

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask

RESTARTS = 3


def train_on_ray(
    cluster: Cluster, task: TrainTask, share: Share, output: Place, scratch: Place, on_step: Callable[[Point], None]
) -> Trained:
    # One process fewer to start: a worker that is preempted resumes like any other that dies.
    set_defaults({"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"})
    send_by_value(type(task.method))
    marker = scratch / "started"
    marker.write(b"started")
    trainer = DataParallelTrainer(
        partial(_start, ray.cloudpickle.dumps((task, share, output, scratch, marker)), cluster.events),
        backend_config=_SharedGpus(),
        scaling_config=ScalingConfig(
            num_workers=share.workers,
            use_gpu=bool(share.gpus),
            resources_per_worker={"CPU": share.cpus} | ({"GPU": share.gpus} if share.gpus else {}),
        ),
        # A restarted worker finds its checkpoint in the store, so Ray keeps nothing that a later run needs.
        run_config=RunConfig(
            name=f"ray-{uuid.uuid4().hex[:8]}",
            storage_path=scratch.key,
            storage_filesystem=scratch.filesystem,
            failure_config=FailureConfig(max_failures=RESTARTS, controller_failure_limit=RESTARTS),
        ),
    )
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    endings: list[Trained | Exception] = []
    try:
        cluster.watch(trainer.fit, lambda event: on_step(event) if isinstance(event, dict) else endings.append(event))
    except ray.train.TrainingFailedError as error:
        raise RunError(f"Training failed {RESTARTS + 1} times. Running the job again resumes it.\n{error}") from error
    if isinstance(endings[-1], Exception):
        raise endings[-1]
    return endings[-1]


class _SharedGpusBackend(Backend):
    share_cuda_visible_devices = True  # NCCL must see a node's other GPUs to reach them directly.


class _SharedGpus(BackendConfig):
    """In place of TorchTrainer's backend, whose rendezvous listens on every address, even for one worker."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpusBackend


def _start(arguments: bytes, events: Events) -> None:
    take_over_process()
    from vestige.stages.train_worker import work

    task, share, output, scratch, marker = ray.cloudpickle.loads(arguments)
    work(task, share, output, scratch, marker, events)
