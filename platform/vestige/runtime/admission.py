"""Refuses training that the run's devices or its disk cannot hold, before any of it starts."""

import math
from collections.abc import Mapping

from vestige.core.errors import InputError, require
from vestige.runtime.context import RunContext
from vestige.runtime.devices import free_disk_bytes
from vestige.training.memory import GB
from vestige.training.planned import Training
from vestige.training.preflight import Prepared
from vestige.training.room import Room, checkpoint_bytes, why_no_room


def require_memory(training: Training, prepared: Prepared, context: RunContext, in_a_trial: bool = False) -> None:
    share, capacity = context.train_share(training), context.capacity
    workers = min(share.workers, context.resources.train_workers or 1) if in_a_trial else share.workers
    if (given := context.resources.memory_gb) and bool(share.gpus) == capacity.on_gpu:
        size: int | None = int(given * GB)
    elif share.gpus:
        size = context.executor.gpu_bytes
    else:
        size = context.executor.host_bytes // math.ceil(workers / len(capacity.nodes))
    if size and (problem := why_no_room(training.name, prepared, Room(workers, bool(share.gpus), size))):
        raise InputError(f"{problem} To try it all the same, raise resources.memory_gb.")


def require_disk(steps: Mapping[Training, Prepared], context: RunContext) -> None:
    if (models := context.store.models).is_remote:
        return
    need, free = sum(checkpoint_bytes(*step) for step in steps.items()), free_disk_bytes(models.path)
    require(
        need <= free,
        f"The job's checkpoints need about {need / GB:.1f} GB more, and the disk of {models} has {free / GB:.1f} free. "
        "Free some space, with `vestige store prune` perhaps, or put the store on another disk.",
    )
