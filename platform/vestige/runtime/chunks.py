"""Probes that are still to run, in files of a few thousand, so that the driver never holds them all."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from vestige.inference.episodes import Probe
from vestige.inference.runners import Runner
from vestige.runtime.pickling import pack
from vestige.store.paths import StorePath

_MOST_PROBES = 4096


@dataclass(frozen=True)
class Chunk:
    runner: Runner
    probes: StorePath
    size: int
    output: StorePath


@dataclass(frozen=True)
class Done:
    """How far an actor has come in a chunk."""

    chunk: StorePath
    probes: int
    seconds: float


class Backlog:
    """One runner's probes, each once."""

    def __init__(self, runner: Runner, output: StorePath, scratch: StorePath) -> None:
        self.runner = runner
        self._output, self._scratch = output, scratch
        self._keys: set[int] = set()
        self._unwritten: list[tuple[Probe, Sequence[str]]] = []
        self._chunks: list[Chunk] = []

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, probe: Probe, subjects: Sequence[str]) -> bool:
        """False if it has the probe already."""
        if (key := int(probe.key, 16)) in self._keys:
            return False
        self._keys.add(key)
        self._unwritten.append((probe, subjects))
        if len(self._unwritten) == 2 * _MOST_PROBES:
            self._write(_MOST_PROBES)
        return True

    def chunks(self, replicas: int) -> list[Chunk]:
        """What remains is divided so that every replica has work."""
        size = math.ceil(len(self._unwritten) / replicas)
        while self._unwritten:
            self._write(size)
        return self._chunks

    def _write(self, size: int) -> None:
        work, self._unwritten = self._unwritten[:size], self._unwritten[size:]
        path = self._scratch / f"{uuid.uuid4().hex}.pickle"
        path.write(pack(work, *{probe.episode for probe, _ in work}))
        self._chunks.append(Chunk(self.runner, path, len(work), self._output))
