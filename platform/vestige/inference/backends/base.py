"""What the episode driver needs of a backend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from vestige.core.errors import RowError
from vestige.inference.episodes import Likelihood
from vestige.models.renderer import Tokens


@dataclass(frozen=True)
class Completion:
    prompt: Tokens
    max_tokens: int
    stop_ids: frozenset[int]
    temperature: float = 0.0
    seed: int = 0
    options: Tokens = ()
    """If given, the reply is their log-probabilities as the next token."""
    follows_up: bool = False
    """Its episode has had a turn, whose prompt this one probably extends."""
    draft: Tokens = ()
    """A guess at the reply. It can save passes, and changes nothing."""
    has_stopped: Callable[[list[int]], bool] | None = None
    """Whether the tokens so far hold one of the request's stop texts."""

    def is_finished(self, generated: list[int]) -> bool:
        is_over = generated[-1] in self.stop_ids or len(generated) >= self.max_tokens
        return is_over or bool(self.has_stopped and self.has_stopped(generated))


@dataclass(frozen=True)
class Scoring:
    prompt: Tokens
    answer: Tokens
    whole_distribution: bool = False
    for_gradient: bool = False


@dataclass(frozen=True)
class OptionLogprobs:
    logprobs: list[float]


Reply = list[int] | OptionLogprobs | Likelihood | float | RowError
"""A completion's tokens include the one that stopped it."""


class Backend(Protocol):
    batch_size: int

    def submit(self, ticket: int, work: Completion | Scoring) -> None: ...

    def step(self) -> list[tuple[int, Reply]]:
        """Does some of the submitted work, and returns what has finished."""


def not_finite() -> RowError:
    return RowError("not_finite", "the model's output holds NaN or infinity")
