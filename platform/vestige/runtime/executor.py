"""What does the work that the store lacks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from vestige.runtime.capacity import Capacity, Share
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.devices import local_gpu_bytes
from vestige.store.paths import StorePath

if TYPE_CHECKING:
    from vestige.training.loop import Point, Trained
    from vestige.training.task import TrainTask

TrialEnd = tuple[str | None, float]
"""Its error if it failed, and its seconds."""


class Executor(ExitStack):
    """Ray, or this process. Both run the same loop and the same chunk worker. Leaving it ends what it started."""

    def __init__(self, scratch: StorePath) -> None:
        """`scratch` is the run's own folder in the store."""
        super().__init__()
        self.scratch = scratch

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

    @abstractmethod
    def train(
        self, task: TrainTask, share: Share, output: StorePath, scratch: StorePath, on_step: Callable[[Point], None]
    ) -> Trained: ...

    @abstractmethod
    def roll_out(
        self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
    ) -> None: ...

    @abstractmethod
    def run_trials(
        self, trials: Sequence[Callable[[], TrialEnd]], at_once: int, on_end: Callable[[int, TrialEnd], None]
    ) -> None:
        """`on_end` is not called for a trial whose process died."""

    def expect_training(self, share: Share) -> None:
        """Lets the workers start while the driver still prepares their task."""

    def release(self) -> None:
        """Gives back the workers that wait for a further training step."""

    def require_shared(self, files: Sequence[StorePath]) -> None:
        """Raises `InputError` unless every node sees the files."""
