"""What each of Ray Train's workers does: it joins the others, and runs the loop for each task."""

import pickle
import socket
import uuid
from functools import partial
from ipaddress import ip_address

import psutil
import ray
import torch
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device

from vestige.core.environment import import_ahead, set_defaults
from vestige.core.watchdog import watched
from vestige.runtime.capacity import Share
from vestige.runtime.devices import free_memory
from vestige.runtime.on_ray.events import Events
from vestige.runtime.sharing import require_shared
from vestige.store.paths import StorePath
from vestige.training.loop import train
from vestige.training.workers import Worker


def serve(crew: str, share: Share, marker: StorePath, events: Events) -> None:
    """Trains whatever the driver orders, until it is dismissed or meets an error that the driver will raise."""
    if not events.attempt(partial(require_shared, marker)):
        return
    torch.set_num_threads(share.threads)
    device = get_device() if share.gpus else torch.device("cpu")
    worker = Worker(device, ray.train.get_context().get_world_rank(), share.workers)
    if share.gpus:
        torch.cuda.set_device(worker.device)
    if worker.count > 1:
        _join_process_group(worker, marker.parent)
    import_ahead("transformers.modeling_layers", "transformers.masking_utils")
    number, work = events.next_order(crew, 0)
    while work and events.attempt(partial(_train, work, worker, crew, events)):
        free_memory()
        number, work = events.next_order(crew, number)
    if worker.count > 1:
        dist.destroy_process_group()


def _train(work: bytes, worker: Worker, crew: str, events: Events) -> None:
    task, output, scratch, hang_seconds = pickle.loads(work)
    with watched(hang_seconds):
        trained = train(task, worker, output, scratch, events.put if worker.rank == 0 else lambda _: None)
    if worker.rank == 0:
        events.put(trained, settles=crew)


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
