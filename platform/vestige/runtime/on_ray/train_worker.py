"""What each of Ray Train's workers does: it joins the others, runs the loop, and reports."""

import json
import socket
import tempfile
import time
import uuid
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import psutil
import ray
import torch
import torch.distributed as dist
from ray.train import Checkpoint
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device

from vestige.core.environment import set_defaults
from vestige.core.watchdog import watched
from vestige.runtime.on_ray.assignment import Assignment
from vestige.runtime.sharing import require_shared
from vestige.store.paths import StorePath
from vestige.training.loop import Point, train
from vestige.training.workers import Worker

_REPORT_SECONDS = 2
"""A report waits for all workers and for the controller, so a quick step does not get one of its own."""


def train_in_worker(assignment: Assignment) -> None:
    task, share = assignment.task, assignment.share
    require_shared(assignment.marker)
    torch.set_num_threads(share.threads)
    device = get_device() if share.gpus else torch.device("cpu")
    worker = Worker(device, ray.train.get_context().get_world_rank(), share.workers)
    if share.gpus:
        torch.cuda.set_device(worker.device)
    if worker.count > 1:
        _join_process_group(worker, assignment.scratch)
    points: list[Point] = []
    reported_at = 0.0

    def report(saved: StorePath | None, **more: Any) -> None:
        nonlocal points, reported_at
        metrics = {**(points[-1] if points else {}), "new_points": points, **more}
        # Ray takes no checkpoint outside its run's folder, so it gets one that points into the store.
        with tempfile.TemporaryDirectory() as pointer:
            Path(pointer, "pointer.json").write_text(json.dumps({"uri": str(saved)}))
            ray.train.report(metrics, Checkpoint.from_directory(pointer) if saved and worker.rank == 0 else None)
        points, reported_at = [], time.monotonic()

    def on_step(point: Point) -> None:
        points.append(point)
        snapshot = task.snapshots.get(int(point["step"]))
        if any(worker.gather(time.monotonic() - reported_at > _REPORT_SECONDS)) or snapshot:
            report(snapshot)

    with watched(assignment.hang_seconds):
        trained = train(task, worker, assignment.output, assignment.progress, on_step)
        report(assignment.progress if task.pause_after else assignment.output, trained=asdict(trained))
    if worker.count > 1:
        dist.destroy_process_group()


def _join_process_group(worker: Worker, scratch: StorePath) -> None:
    address = ray.util.get_node_ip_address()
    if ip_address(address).is_loopback:
        # No other machine takes part, and a TCP rendezvous would ask the name server about its own address.
        scratch.path.mkdir(parents=True, exist_ok=True)
        meeting = broadcast_from_rank_zero(str(scratch.path / f"meeting-{uuid.uuid4().hex}"))
        store: dist.Store = dist.FileStore(meeting, worker.count)
    else:
        # Gloo would go by the host's name, which often leads to a loopback address.
        set_defaults({"GLOO_SOCKET_IFNAME": interface} if (interface := interface_of(address)) else {})
        listener = socket.create_server((address, 0)) if worker.rank == 0 else None
        host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
        descriptor = listener.detach() if listener else None
        store = dist.TCPStore(host, port, worker.count, is_master=worker.rank == 0, master_listen_fd=descriptor)
    backend = "cpu:gloo,cuda:nccl" if worker.device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=worker.rank, world_size=worker.count)


def interface_of(address: str) -> str | None:
    return next((name for name, own in psutil.net_if_addrs().items() if any(e.address == address for e in own)), None)
