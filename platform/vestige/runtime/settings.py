"""The sections of a job that say how it runs."""

from dataclasses import dataclass
from typing import Literal

from vestige.core.errors import require
from vestige.core.watchdog import HANG_SECONDS
from vestige.training.settings import Strategy

Where = Literal["auto", "local", "ray"]
"""`auto` uses Ray on a cluster, for a sweep, on several GPUs, and where `resources` asks for what only Ray does."""


def where_to_run(local: bool, ray: bool) -> Where:
    require(not (local and ray), "Give local or ray, not both.")
    return "local" if local else "ray" if ray else "auto"


@dataclass(frozen=True)
class Engine:
    backend: Literal["auto", "vllm", "torch"] = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        require(self.batch_size is None or self.batch_size > 0, "batch_size must be at least 1.")


@dataclass(frozen=True)
class Resources:
    train_workers: int | None = None
    replicas: int | None = None
    gpus_per_replica: int = 1
    strategy: Strategy = "auto"
    hang_seconds: int = HANG_SECONDS
    gpus: int | None = None
    """Those that a cluster which scales by itself must have before the work starts."""
    wait_seconds: int | None = None
    memory_gb: float | None = None
    """Of each training worker's device, in place of what is found."""

    def __post_init__(self) -> None:
        for key in ("train_workers", "replicas", "gpus_per_replica", "hang_seconds", "gpus", "wait_seconds"):
            require(getattr(self, key) is None or getattr(self, key) > 0, f"{key} must be at least 1.")
        require(self.memory_gb is None or self.memory_gb > 0, "memory_gb must be above 0.")

    @property
    def need_ray(self) -> bool:
        return self.widest > 1 or self.gpus is not None or self.hang_seconds != HANG_SECONDS

    @property
    def widest(self) -> int:
        """The GPUs, or else workers, that one trial of a sweep holds at most."""
        return max(self.train_workers or 1, (self.replicas or 1) * self.gpus_per_replica)
