"""Answers chunks of probes inside an actor, and carries on where a dead actor stopped.

Ray retries a crashed task without end. So each try leaves notes beside its chunk, from which the next one learns
whether to go on as before, to look for a row that kills its actor, or to give up.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NoReturn

from vestige.core.errors import RunError
from vestige.core.watchdog import beat
from vestige.inference.backends.driver import Driver
from vestige.inference.episodes import Outcome, Probe
from vestige.inference.rollouts import Rollouts, write_part
from vestige.inference.runners import Answer, Runner
from vestige.runtime.chunks import Chunk, Done
from vestige.runtime.devices import freeing_memory, is_out_of_memory
from vestige.runtime.sharing import require_shared
from vestige.store.paths import StorePath

_FLUSH_SECONDS = 20
_REPORT_SECONDS = 3
_LOAD_TRIES = 3
_MOST_CRASHES = 40
_GROUP, _USUAL_BATCH = 64, 32


class _Notes:
    def __init__(self, place: StorePath) -> None:
        self._place = place
        self._text = place.read().decode() if place.exists() else ""
        self.earlier = [line.split() for line in self._text.splitlines()]

    def add(self, *words: str) -> None:
        self._text += " ".join(words) + "\n"
        self._place.write(self._text.encode())

    def count(self, word: str) -> int:
        return self.earlier.count([word])

    def in_flight(self) -> list[list[str]]:
        """The keys that were running at each crash."""
        followed = zip(self.earlier, [*self.earlier[1:], ["load"]], strict=False)
        return [note[1:] for note, following in followed if note[:1] == ["running"] and following == ["load"]]


class ChunkWorker:
    def __init__(
        self,
        gpus: int,
        batch_size: int | None,
        report: Callable[[Done], None],
        restart: Callable[[], NoReturn] | None = None,
    ) -> None:
        """`restart` ends the process, where another will take its place."""
        self._gpus, self._batch_size, self._report, self._restart = gpus, batch_size, report, restart
        self._loaded: tuple[str, Answer] | None = None
        self._in_use = ExitStack()

    def answer(self, chunk: Chunk) -> None:
        require_shared(chunk.probes)
        notes = _Notes(StorePath(f"{chunk.probes}.notes"))
        crashes = notes.count("loaded")
        if notes.count("load") - crashes >= _LOAD_TRIES:
            raise RunError(f"An actor died {_LOAD_TRIES} times while loading a model. It may not fit in memory.")
        if crashes >= _MOST_CRASHES:
            raise RunError(
                f"Actors died or hung {crashes} times on one chunk of rows. They may be running out of memory."
            )
        halved = [int(note[1]) for note in notes.earlier if note[:1] == ["batch"]]
        self._batch_size = min([*halved, *filter(None, [self._batch_size])], default=None)
        notes.add("load")
        self._load(chunk.runner)
        notes.add("loaded")
        work: list[tuple[Probe, Sequence[str]]] = pickle.loads(chunk.probes.read())
        output = _Output(chunk, work, self._report)
        if crashes:
            stored = Rollouts(chunk.output)
            output.skip([key for key in output.pending if stored.has(key)])
        # One crash is most often a lost node. After a second, a row is the likely cause.
        groups = _suspects_apart(output, notes) if crashes - len(halved) > 1 else [list(output.pending)]
        for keys in groups:
            self._answer_group(chunk.runner, keys, output, notes)
        output.flush()

    def close(self) -> None:
        self._loaded = None
        self._in_use.close()

    def _load(self, runner: Runner) -> Answer:
        if self._loaded is None or self._loaded[0] != runner.key:
            self.close()
            self._in_use.enter_context(freeing_memory())
            beat(before_long_work=True)
            self._loaded = runner.key, runner.load(self._gpus, self._batch_size)
        beat()
        return self._loaded[1]

    def _halve(self, runner: Runner, notes: _Notes, error: Exception) -> None:
        driver = getattr(self._loaded and self._loaded[1], "__self__", None)
        size = driver.backend.batch_size if isinstance(driver, Driver) else self._batch_size or _USUAL_BATCH
        if size == 1:
            raise RunError("Out of memory with a batch of one. Use a smaller dtype or max_length.") from error
        self._batch_size = size // 2
        if runner.backend == "vllm":
            # An engine that failed never gives its memory back.
            if not self._restart:
                raise RunError(
                    f"vLLM ran out of memory. Run the job again with engine.batch_size={size // 2}."
                ) from error
            notes.add("batch", str(self._batch_size))
            self._restart()

    def _answer_group(self, runner: Runner, keys: list[str], output: "_Output", notes: _Notes) -> None:
        while probes := [output.pending[key][0] for key in keys if key in output.pending]:
            try:
                for probe, outcome in self._load(runner)(probes):
                    output.add(probe.key, outcome)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                output.flush()
                self._halve(runner, notes, error)
            else:
                continue
            # Not before, since the error holds on to the model.
            self.close()
        output.flush()


def _suspects_apart(output: "_Output", notes: _Notes) -> Iterator[list[str]]:
    """Groups of keys to run. Those in a group that crashed run alone, and one that crashed alone is set aside."""
    crashed = notes.in_flight()
    suspects = [key for key in dict.fromkeys(key for keys in crashed for key in keys) if key in output.pending]
    for key in suspects:
        if [key] in crashed:
            output.add(key, Outcome("crashed", {"error": "the actor died or hung each time that it ran this row"}))
            output.flush()
    others = [key for key in output.pending if key not in suspects]
    alone = [[key] for key in suspects if key in output.pending]
    for keys in [*alone, *(others[start : start + _GROUP] for start in range(0, len(others), _GROUP))]:
        notes.add("running", *keys)
        yield keys
    notes.add("finished")


class _Output:
    """A chunk's outcomes on their way to the store."""

    def __init__(self, chunk: Chunk, work: list[tuple[Probe, Sequence[str]]], report: Callable[[Done], None]) -> None:
        self.pending = {probe.key: (probe, subjects) for probe, subjects in work}
        self._chunk, self._report = chunk, report
        self._unwritten: list[tuple[str, Outcome, Sequence[str]]] = []
        self._started = self._flushed_at = self._reported_at = time.monotonic()

    def skip(self, keys: Sequence[str]) -> None:
        for key in keys:
            del self.pending[key]

    def add(self, key: str, outcome: Outcome) -> None:
        beat()
        self._unwritten.append((key, outcome, self.pending.pop(key)[1]))
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()
        elif time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._tell()

    def flush(self) -> None:
        if self._unwritten:
            write_part(self._chunk.output, self._unwritten)
        self._unwritten, self._flushed_at = [], time.monotonic()
        self._tell()

    def _tell(self) -> None:
        self._reported_at = time.monotonic()
        self._report(Done(self._chunk.probes, self._chunk.size - len(self.pending), self._reported_at - self._started))
