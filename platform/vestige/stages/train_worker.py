"""What each of Ray Train's workers does: it joins the others, and runs the loop."""

import socket
import uuid
from functools import partial
from ipaddress import ip_address

import ray
import torch
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device

from vestige.places import Place
from vestige.stages.capacity import Share
from vestige.stages.events import Events
from vestige.stages.sharing import require_shared
from vestige.training.loop import train
from vestige.training.task import TrainTask
from vestige.training.workers import Worker


def work(task: TrainTask, share: Share, output: Place, scratch: Place, marker: Place, events: Events) -> None:
    if not events.attempt(partial(require_shared, marker)):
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
    events.attempt(lambda: report(train(task, worker, output, scratch, report)))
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
