"""Which examples each step sees, and at what learning rate. It depends on the seed alone, never on the workers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from vestige.core.digests import draw
from vestige.core.errors import require, some
from vestige.training.examples import Example
from vestige.training.settings import TrainSettings, UnlearnSettings

DEFAULT_EPOCHS = 10
_CATCHING_STEPS, _CATCHING_RATE = 0.3, 0.25


@dataclass(frozen=True)
class PlannedStep:
    number: int
    """From 1."""
    epoch: int
    lr: float
    examples: dict[str, list[Example]]
    """By term."""


class Schedule:
    def __init__(
        self, settings: TrainSettings, forget: Sequence[Example], retain: Sequence[Example], seed: int
    ) -> None:
        self._settings, self._forget, self._seed = settings, forget, seed
        self._matched = isinstance(settings, UnlearnSettings) and settings.retain_sampling == "matched"
        self._pools: dict[str, list[Example]] = {}
        for example in retain:
            self._pools.setdefault(self._pool_of(example), []).append(example)
        if self._matched and retain:
            require(
                all(example.group for example in forget), "retain_sampling: matched needs a group on every forget row."
            )
            alone = sorted({example.group for example in forget} - self._pools.keys())
            require(
                not alone, f"retain_sampling: matched finds no retained rows in the group {some(alone)}. Use random."
            )
        per_epoch = math.ceil(len(forget) / settings.batch_size)
        limits = [settings.epochs and settings.epochs * per_epoch, settings.max_steps]
        self.steps = min((limit for limit in limits if limit), default=DEFAULT_EPOCHS * per_epoch)
        self._warmup = min(per_epoch, self.steps // 10) if settings.warmup_steps is None else settings.warmup_steps
        self._asked = self.steps
        if settings.catch_up is not None and self.steps - self._warmup > 1 / _CATCHING_RATE + 1:
            self.steps += math.ceil(_CATCHING_STEPS * self.steps)

    def __iter__(self) -> Iterator[PlannedStep]:
        streams = {name: self._endless(name, pool) for name, pool in self._pools.items()}
        for done, (epoch, forget) in enumerate(islice(self._forget_batches(), self.steps)):
            examples = {"forget": forget}
            if streams:
                examples["retain"] = [next(streams[self._pool_of(example)]) for example in forget]
            yield PlannedStep(done + 1, epoch, self._settings.lr * self._lr_share(done), examples)

    def _lr_share(self, done: int) -> float:
        """Linear warm-up, then linear decay. No step is wasted at a rate of 0."""
        if done < self._warmup:
            return (done + 1) / (self._warmup + 1)
        if done < self._asked:
            return (self._asked - done) / (self._asked - self._warmup)
        return _CATCHING_RATE * (self.steps - done) / (self.steps - self._asked)

    def _pool_of(self, example: Example) -> str:
        return example.group if self._matched else ""

    def shuffled(self, examples: Sequence[Example], *stream: str | int) -> list[Example]:
        order = np.random.default_rng(draw(self._seed, *stream)).permutation(len(examples))
        return [examples[index] for index in order]

    def _forget_batches(self) -> Iterator[tuple[int, list[Example]]]:
        size = self._settings.batch_size
        for epoch in count():
            shuffled = self.shuffled(self._forget, "forget", epoch)
            yield from ((epoch, shuffled[start : start + size]) for start in range(0, len(shuffled), size))

    def _endless(self, name: str, pool: Sequence[Example]) -> Iterator[Example]:
        """Every example once before any comes again."""
        for lap in count():
            yield from self.shuffled(pool, "retain", name, lap)


def micro_batch_size(settings: TrainSettings, longest: int, tokens: int) -> int:
    return settings.micro_batch_size or max(1, tokens // longest)


def most_tokens(settings: TrainSettings, longest: int, workers: int, tokens: int, terms: int) -> int:
    """In any pass over examples up to this length. So many `terms` share a pass."""
    fitting = (settings.micro_batch_size or 0) * longest or max(longest, tokens)
    return min(math.ceil(settings.batch_size / workers) * longest * terms, fitting)


def usual_tokens(on_gpu: bool) -> int:
    """Of a micro-batch, where the free memory is not known."""
    return 4096 if on_gpu else 1024


def divide(examples: Sequence[Example], size: int, rank: int, workers: int) -> list[list[Example]]:
    """This worker's micro-batches. Every worker gets the same number, so some may be empty."""
    parts = math.ceil(len(examples) / (size * workers)) * workers
    by_length = sorted(examples, key=lambda example: -example.length)
    return [by_length[part::parts] for part in range(rank, parts, workers)]
