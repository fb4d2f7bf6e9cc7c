"""Runs the stages on Ray Train and Ray Data. Each is imported only when it has work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.executor import Executor
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.nodes import largest_host, smallest_gpu
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask


class RayExecutor(Executor):
    def __init__(self, cluster: Cluster, scratch: StorePath, hang_seconds: int) -> None:
        """`scratch` is the run's own folder in the store."""
        self._cluster, self._scratch, self._hang_seconds = cluster, scratch, hang_seconds

    @property
    def on_gpu(self) -> bool:
        return self._cluster.on_gpu

    @property
    def capacity(self) -> Capacity:
        return self._cluster.capacity

    @cached_property
    def gpu_bytes(self) -> int | None:
        return smallest_gpu() if self.capacity.on_gpu else None

    @cached_property
    def host_bytes(self) -> int:
        return largest_host() if self.capacity.is_spread else super().host_bytes

    def train(
        self, task: TrainTask, share: Share, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained:
        from vestige.runtime.on_ray.assignment import Assignment
        from vestige.runtime.on_ray.train import train_on_ray

        assignment = Assignment(task, share, output, scratch, self._scratch, self._hang_seconds)
        return train_on_ray(self._cluster, assignment, on_step)

    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None:
        from vestige.runtime.on_ray.roll_out import roll_out

        roll_out(self._cluster, chunks, share, batch_size, self._hang_seconds, on_done)
