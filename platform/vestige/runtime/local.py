"""Runs every stage in this process, without Ray: for a debugger, a notebook or a bare GPU machine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.core.environment import LOOPBACK, temporarily
from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunk_worker import ChunkWorker
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.devices import free_memory, has_local_gpu
from vestige.runtime.executor import Executor, TrialEnd
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask


class LocalExecutor(Executor):
    @cached_property
    def on_gpu(self) -> bool:
        return has_local_gpu()

    @property
    def capacity(self) -> Capacity:
        return Capacity([(1.0, int(self.on_gpu))], running=1)

    def train(
        self, task: TrainTask, share: Share, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained:
        import torch

        from vestige.training.loop import train
        from vestige.training.workers import Worker

        try:
            return train(task, Worker(torch.device("cuda:0" if share.gpus else "cpu")), output, scratch, on_step)
        finally:
            free_memory()

    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None:
        with temporarily(LOOPBACK), closing(ChunkWorker(share.gpus, batch_size, on_done)) as worker:
            for chunk in chunks:
                worker.answer(chunk)

    def run_trials(
        self, trials: Sequence[Callable[[], TrialEnd]], at_once: int, on_end: Callable[[int, TrialEnd], None]
    ) -> None:
        for number, trial in enumerate(trials):
            on_end(number, trial())
