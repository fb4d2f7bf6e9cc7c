"""What a run of Ray Train is to do."""

from dataclasses import dataclass

from vestige.runtime.capacity import Share
from vestige.store.paths import StorePath
from vestige.training.task import TrainTask


@dataclass(frozen=True)
class Assignment:
    task: TrainTask
    share: Share
    output: StorePath
    progress: StorePath
    scratch: StorePath
    """The run's own folder in the store."""
    hang_seconds: int

    @property
    def marker(self) -> StorePath:
        """A worker that does not see it does not share the store."""
        return self.scratch / "started"
