"""The base of whatever answers episodes and is no language model: an embedder, a classifier, a memory."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

from vestige.core.identity import with_source
from vestige.inference.backends.rounds import run_in_rounds
from vestige.inference.runners import Answer

Respond = Callable[[Sequence[Any]], Sequence[Any]]


class Responder:
    """As a probe's `helper`, it gets whatever the episode yields, in batches. Its records are stored like a model's."""

    backend: ClassVar[str] = "helper"
    """Its name in the progress bar."""
    episodes_at_once: ClassVar[int] = 256

    @property
    def identity(self) -> str:
        """A `digest` of all that changes its replies."""
        raise NotImplementedError(f"{type(self).__name__} must define identity")

    def open(self, on_gpu: bool, batch_size: int | None) -> Respond:
        """Loads what it needs, in the worker. The function that it returns gives a reply for each request."""
        raise NotImplementedError(f"{type(self).__name__} must define open")

    @cached_property
    def key(self) -> str:
        """Internal."""
        return with_source(self.identity, type(self))

    def load(self, gpus: int, batch_size: int | None) -> Answer:
        """Internal."""
        return partial(run_in_rounds, self.open(bool(gpus), batch_size), self.episodes_at_once)
