"""Runs the training loop on Ray Train."""

import logging
import socket
import uuid
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from vestige.environment import silence_dependencies
from vestige.errors import RunError
from vestige.places import Place
from vestige.stages.capacity import Share
from vestige.stages.cluster import Cluster, report_known_errors, send_by_value
from vestige.stages.sharing import require_shared
from vestige.training.loop import Point, Trained, train
from vestige.training.task import TrainTask
from vestige.training.workers import Worker

RESTARTS = 3
_MARKER = "started"


def train_on_ray(
    cluster: Cluster, task: TrainTask, share: Share, output: Place, scratch: Place, on_step: Callable[[Point], None]
) -> Trained:
    send_by_value(type(task.method))
    (scratch / _MARKER).write(b"started")
    trainer = DataParallelTrainer(
        partial(_work, task, share, output, scratch, cluster.events),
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


def _work(task: TrainTask, share: Share, output: Place, scratch: Place, events: Any) -> None:
    from ray.train.torch import get_device

    silence_dependencies()
    if not report_known_errors(partial(require_shared, scratch / _MARKER), events):
        return
    torch.set_num_threads(share.threads)
    worker = Worker(
        get_device() if share.gpus else torch.device("cpu"), ray.train.get_context().get_world_rank(), share.workers
    )
    if share.gpus:
        torch.cuda.set_device(worker.device)
    if worker.count > 1:
        _join_process_group(worker, scratch)
    report = events.put if worker.rank == 0 else lambda _: None
    report_known_errors(lambda: report(train(task, worker, output, scratch, report)), events)
    if worker.count > 1:
        dist.destroy_process_group()


def _join_process_group(worker: Worker, scratch: Place) -> None:
    address = ray.util.get_node_ip_address()
    if ip_address(address).is_loopback:
        # No other machine takes part, and a TCP rendezvous would ask the name server about its own address.
        scratch.path.mkdir(parents=True, exist_ok=True)
        meeting = broadcast_from_rank_zero(str(scratch.path / f"meeting-{uuid.uuid4().hex}"))
        store: dist.Store = dist.FileStore(meeting, worker.count)
    else:
        listener = socket.create_server((address, 0)) if worker.rank == 0 else None
        host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, worker.count, is_master=worker.rank == 0, master_listen_fd=descriptor)
    backend = "cpu:gloo,cuda:nccl" if worker.device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=worker.rank, world_size=worker.count)
