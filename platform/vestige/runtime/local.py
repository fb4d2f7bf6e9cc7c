"""Runs every stage in this process: the driver of a job on one device, or the actor of a trial."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from vestige.core.environment import LOOPBACK, temporarily
from vestige.core.watchdog import watched
from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunk_worker import ChunkWorker
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.devices import freeing_memory, has_local_gpu, stopping_if_training_runs_out
from vestige.runtime.executor import Executor
from vestige.runtime.on_ray.searcher import optuna_search
from vestige.runtime.trials import Config, OnEvent, SearchSpace, Trainable
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask


@dataclass
class LocalExecutor(Executor):
    hang_seconds: int | None = None
    """In an actor, which Ray replaces if it ends itself."""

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

        with freeing_memory(), self._watched(), stopping_if_training_runs_out():
            return train(task, Worker(torch.device("cuda:0" if share.gpus else "cpu")), output, scratch, on_step)

    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None:
        with self._watched(), temporarily(LOOPBACK), closing(ChunkWorker(share.gpus, batch_size, on_done)) as worker:
            for chunk in chunks:
                worker.answer(chunk)

    def _watched(self) -> AbstractContextManager[None]:
        return watched(self.hang_seconds) if self.hang_seconds else nullcontext()


def run_in_turn(trainable: Trainable, space: Sequence[Config] | SearchSpace, on_event: OnEvent) -> None:
    def run(trial: str, config: Config) -> dict[str, Any]:
        reports: list[dict[str, Any]] = []
        trainable(config, partial(on_event, trial, config), reports.append)
        return reports[-1]

    if not isinstance(space, SearchSpace):
        for number, config in enumerate(space):
            run(str(number), config)
        return
    searcher = optuna_search(space)
    for done in range(0, space.budget, space.wave):
        wave = {str(number): searcher.suggest(str(number)) for number in range(done, space.budget)[: space.wave]}
        for trial, config in wave.items():
            searcher.on_trial_complete(trial, run(trial, config))
