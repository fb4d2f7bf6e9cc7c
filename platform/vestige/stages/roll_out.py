"""Runs probes on a Ray Data actor pool. Each actor holds one model, and writes outcomes straight to the store."""

import gc
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle

from vestige.environment import silence_dependencies
from vestige.episodes import Outcome, Probe
from vestige.errors import RunError
from vestige.rollouts import write_part
from vestige.runners import Answer, Runner
from vestige.stages.capacity import Share
from vestige.stages.chunks import Chunk, Done
from vestige.stages.cluster import Cluster, report_known_errors

RESTARTS = 2
_FLUSH_SECONDS = 20
_REPORT_SECONDS = 0.5


def roll_out(
    cluster: Cluster, chunks: Sequence[Chunk], share: Share, batch_size: int | None, on_done: Callable[[Done], None]
) -> None:
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Only the chunks' numbers pass through Ray Data; a reading task would wait for a CPU that the actors hold.
    numbers = ray.data.from_items([{"chunk": n} for n in range(len(chunks))], override_num_blocks=len(chunks))
    work = numbers.map_batches(
        _Actor,
        fn_constructor_args=(chunks, share, batch_size, cluster.events),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=share.workers, initial_size=share.workers, max_tasks_in_flight_per_actor=1
        ),
        num_cpus=share.cpus,
        num_gpus=share.gpus,
        max_restarts=RESTARTS,
        max_task_retries=RESTARTS,
    )
    errors: list[Exception] = []
    try:
        cluster.watch(work.take_all, lambda event: on_done(event) if isinstance(event, Done) else errors.append(event))
    except ray.exceptions.RayError as error:
        raise RunError(
            f"Evaluation failed. What was finished is stored, and running the job again resumes.\n{error}"
        ) from error
    if errors:
        raise errors[0]


class _Actor:
    def __init__(self, chunks: Sequence[Chunk], share: Share, batch_size: int | None, events: Any) -> None:
        silence_dependencies()
        self._chunks, self._share, self._batch_size, self._events = chunks, share, batch_size, events
        self._loaded: tuple[str, Answer] | None = None
        self._has_failed = False

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        for number in batch["chunk"]:
            if not self._has_failed:
                self._has_failed = not report_known_errors(partial(self._answer, self._chunks[number]), self._events)
        return batch

    def _load(self, runner: Runner) -> Answer:
        if self._loaded is None or self._loaded[0] != runner.key:
            import torch

            self._loaded = None
            gc.collect()
            torch.set_num_threads(self._share.threads)
            self._loaded = runner.key, runner.load(bool(self._share.gpus), self._batch_size)
        return self._loaded[1]

    def _answer(self, chunk: Chunk) -> bool:
        answer = self._load(chunk.runner)
        work: list[tuple[Probe, Sequence[str]]] = cloudpickle.loads(Path(chunk.probes).read_bytes())
        subjects = {probe.key: whose for probe, whose in work}
        unwritten: list[tuple[str, Outcome, Sequence[str]]] = []
        started = flushed_at = reported_at = time.monotonic()
        for done, (probe, outcome) in enumerate(answer(probe for probe, _ in work), 1):
            unwritten.append((probe.key, outcome, subjects[probe.key]))
            now, is_last = time.monotonic(), done == len(work)
            if is_last or now - flushed_at > _FLUSH_SECONDS:
                write_part(chunk.output, unwritten)
                unwritten, flushed_at = [], now
            if is_last or now - reported_at > _REPORT_SECONDS:
                self._events.put(Done(chunk.probes, done, now - started))
                reported_at = now
        return True
