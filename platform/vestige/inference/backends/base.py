"""What the episode driver needs of a backend."""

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

    def is_finished(self, generated: list[int]) -> bool:
        return generated[-1] in self.stop_ids or len(generated) >= self.max_tokens


@dataclass(frozen=True)
class Scoring:
    prompt: Tokens
    answer: Tokens
    whole_distribution: bool = False


@dataclass(frozen=True)
class OptionLogprobs:
    logprobs: list[float]


Reply = list[int] | OptionLogprobs | Likelihood | RowError
"""A completion's tokens include the one that stopped it."""


class Backend(Protocol):
    batch_size: int

    def submit(self, ticket: int, work: Completion | Scoring) -> None: ...

    def step(self) -> list[tuple[int, Reply]]:
        """Does some of the submitted work, and returns what has finished."""


def not_finite() -> RowError:
    return RowError("not_finite", "the model's output holds NaN or infinity")
