"""Episodes: plain generators that yield requests to a model, receive its replies, and return a record."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vestige import plugins
from vestige.digests import digest
from vestige.models.renderer import Prompt

_THINKING = re.compile(r"<think>.*?(</think>|$)|^(?:(?!<think>).)*?</think>", re.DOTALL)


@dataclass(frozen=True)
class Generate:
    """Asks for the model's answer. The reply is a `Generation`."""

    prompt: Prompt
    max_new_tokens: int = 64
    temperature: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Score:
    """Asks how likely an answer is. The reply is a `Likelihood`."""

    prompt: Prompt
    answer: str


@dataclass(frozen=True)
class Generation:
    raw: str
    tokens: int
    at_limit: bool

    @property
    def text(self) -> str:
        return without_thinking(self.raw)


@dataclass(frozen=True)
class Likelihood:
    """One entry for each answer token. After a chat prompt, the last is the end token."""

    logprobs: list[float]
    is_top: list[bool]
    standardised: list[float] | None = None
    """(log p − μ) / σ under the next-token distribution. Only for a probe with `whole_distribution`."""


Request = Generate | Score
Record = dict[str, Any]
Episode = Generator[Request | list[Request], Any, Record]
"""Yielding a list of requests gets a list of replies. The record must be JSON."""


@dataclass(frozen=True)
class Probe:
    """An episode with its arguments. These must be JSON, and all that its record depends on besides the model."""

    episode: Callable[..., Episode]
    arguments: dict[str, Any]
    whole_distribution: bool = False
    """Runs it on the torch backend, which sees every token's probability and shares a prompt among its answers."""

    @cached_property
    def key(self) -> str:
        return digest(plugins.identity(self.episode), self.arguments, self.whole_distribution)


@dataclass(frozen=True)
class Outcome:
    status: str
    """`ok`, or one word for why the episode has no record."""
    record: Record


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text).strip()
