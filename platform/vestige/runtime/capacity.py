"""What a cluster can hold, and each worker's share of it."""

import os
from dataclasses import dataclass

from vestige.core.errors import require

_CPUS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Share:
    workers: int
    cpus: float
    gpus: int

    @property
    def threads(self) -> int:
        """One for each CPU, unless the worker's OMP_NUM_THREADS says fewer."""
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(int(self.cpus), int(allowed) if allowed.isdigit() else int(self.cpus)))


@dataclass(frozen=True)
class Capacity:
    nodes: list[tuple[float, int]]
    """CPUs and GPUs of every node that is up."""
    running: int = 0
    """How many workers the nodes that are up hold: GPUs, or else nodes."""

    @property
    def gpus(self) -> int:
        return sum(gpus for _, gpus in self.nodes)

    @property
    def on_gpu(self) -> bool:
        return self.gpus > 0

    @property
    def most_workers(self) -> int:
        return sum(gpus if self.on_gpu else int(cpus) for cpus, gpus in self.nodes)

    @property
    def is_spread(self) -> bool:
        return len(self.nodes) > 1

    def room_for(self, gpus_each: int) -> int:
        """How many workers fit that each need so many GPUs of one node."""
        return self.most_workers if gpus_each == 1 else sum(gpus // gpus_each for _, gpus in self.nodes)

    def check(self, workers: int | None, key: str, gpus_each: int = 1) -> None:
        need = f"{gpus_each} GPUs of one node" if gpus_each > 1 else "a GPU" if self.on_gpu else "a CPU"
        require(
            (workers or 1) <= self.room_for(gpus_each),
            f"resources.{key} is {workers or 1}, but the cluster can never have more than {self.room_for(gpus_each)}, "
            f"since each needs {need}. Lower it. If the cluster scales by itself, state its GPUs as resources.gpus.",
        )

    def share(self, workers: int) -> Share:
        """One GPU each; or, without GPUs, as many CPUs as still let all be placed, since threads follow CPUs."""
        if self.on_gpu:
            return Share(workers, min(_CPUS_BESIDE_A_GPU, *(cpus // gpus for cpus, gpus in self.nodes if gpus)), 1)
        sizes = range(int(max(cpus for cpus, _ in self.nodes)), 0, -1)
        return Share(workers, next(size for size in sizes if sum(cpus // size for cpus, _ in self.nodes) >= workers), 0)
