"""What does the work that the store lacks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.devices import local_gpu_bytes, local_host_bytes
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask


class Executor(ABC):
    """Ray, or this process. Both run the same loop and the same chunk worker."""

    @property
    @abstractmethod
    def on_gpu(self) -> bool:
        """Known without starting anything, so that a run with nothing to do starts nothing."""

    @property
    @abstractmethod
    def capacity(self) -> Capacity: ...

    @property
    def gpu_bytes(self) -> int | None:
        """The memory of the smallest GPU, where that is known."""
        return local_gpu_bytes()

    @property
    def host_bytes(self) -> int:
        """The memory of the largest node that can train."""
        return local_host_bytes()

    @abstractmethod
    def train(
        self, task: TrainTask, share: Share, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained: ...

    @abstractmethod
    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None: ...
