"""Runs the stages on Ray Train, Ray Data and Ray Tune. Each is imported only when it has work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.executor import Executor, TrialEnd
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.nodes import check_nodes, smallest_gpu
from vestige.runtime.settings import Resources
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.runtime.on_ray.train import Crew
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask


class RayExecutor(Executor):
    def __init__(self, scratch: StorePath, resources: Resources) -> None:
        super().__init__(scratch)
        self._hang_seconds = resources.hang_seconds
        self._cluster = self.enter_context(Cluster(resources.gpus, resources.wait_seconds))
        self._crew: Crew | None = None

    @property
    def on_gpu(self) -> bool:
        return self._cluster.on_gpu

    @property
    def capacity(self) -> Capacity:
        return self._cluster.capacity

    @cached_property
    def gpu_bytes(self) -> int | None:
        return smallest_gpu() if self.capacity.on_gpu else None

    def expect_training(self, share: Share) -> None:
        self._crew_for(share)

    def train(
        self, task: TrainTask, share: Share, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained:
        return self._crew_for(share).train(task, output, scratch, on_step)

    def release(self) -> None:
        if self._crew:
            self._crew.dismiss()
        self._crew = None

    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None:
        from vestige.runtime.on_ray.roll_out import roll_out

        roll_out(self._cluster, chunks, share, batch_size, self._hang_seconds, on_done)

    def run_trials(
        self, trials: Sequence[Callable[[], TrialEnd]], at_once: int, on_end: Callable[[int, TrialEnd], None]
    ) -> None:
        from vestige.runtime.on_ray.tune import run_on_tune

        run_on_tune(self._cluster, trials, at_once, self.scratch.path, on_end)

    def require_shared(self, files: Sequence[StorePath]) -> None:
        check_nodes(files)

    def _crew_for(self, share: Share) -> Crew:
        from vestige.runtime.on_ray.train import Crew

        if self._crew is None or self._crew.share != share:
            self.release()
            self._crew = self.enter_context(Crew(self._cluster, share, self.scratch, self._hang_seconds))
        return self._crew
