"""Runs probes on a Ray Data actor pool. Each actor holds one model, and writes outcomes straight to the store."""

import os
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray

from vestige.core.environment import silence_dependencies
from vestige.core.errors import RunError
from vestige.core.watchdog import watched
from vestige.runtime.capacity import Share
from vestige.runtime.chunk_worker import ChunkWorker
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events
from vestige.runtime.on_ray.quiet import quieten
from vestige.runtime.pickling import pack


def roll_out(
    cluster: Cluster,
    chunks: Sequence[Chunk],
    share: Share,
    batch_size: int | None,
    hang_seconds: int,
    on_done: Callable[[Done], None],
) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    # Ray would give up on a chunk after 30 minutes, as it cannot see the rows that reach the store meanwhile.
    context.execution_no_progress_timeout_s = -1
    quieten("ray.data")
    # The actors read the chunks' files themselves: a reading task would wait for a CPU that they hold.
    items = [{"chunk": pack(chunk, type(chunk.runner))} for chunk in chunks]
    pool = ray.data.ActorPoolStrategy(
        min_size=1, max_size=share.workers, initial_size=share.workers, max_tasks_in_flight_per_actor=1
    )
    work = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
        _Actor,
        fn_constructor_args=(share, batch_size, hang_seconds, cluster.events),
        batch_size=None,
        batch_format="pyarrow",
        compute=pool,
        num_cpus=share.cpus,
        num_gpus=share.gpus,
    )
    errors: list[Exception] = []
    try:
        cluster.watch(work.take_all, lambda event: on_done(event) if isinstance(event, Done) else errors.append(event))
    except ray.exceptions.RayError as error:
        raise RunError(f"Evaluation failed. Finished rows are stored, and a rerun resumes.\n{error}") from error
    if errors:
        raise errors[0]


class _Actor:
    def __init__(self, share: Share, batch_size: int | None, hang_seconds: int, events: Events) -> None:
        silence_dependencies()
        import torch

        torch.set_num_threads(share.threads)
        self._worker = ChunkWorker(share.gpus, batch_size, events.put, partial(os._exit, 1))
        self._events, self._hang_seconds = events, hang_seconds
        self._has_failed = False

    def __call__(self, batch: Any) -> Any:
        for chunk in batch["chunk"].to_pylist():
            if not self._has_failed:
                work = partial(self._worker.answer, pickle.loads(chunk))
                with watched(self._hang_seconds):
                    self._has_failed = not self._events.attempt(work)
        return batch
