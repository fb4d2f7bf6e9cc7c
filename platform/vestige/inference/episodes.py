"""Episodes: plain generators that yield requests to a model, receive its replies, and return a record."""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal

from vestige.core.digests import digest
from vestige.core.identity import identity
from vestige.models.renderer import Prompt
from vestige.models.spec import ModelSpec

TOO_LONG = "too_long"
OTHER_SUBJECTS = "other_subjects"
"""Where a record or a sample names those whose data it holds besides its row's own, so that a purge finds it."""

_THINKING = re.compile(r"<think>.*?(</think>|$)|^(?:(?!<think>).)*?</think>", re.DOTALL)


@dataclass(frozen=True)
class Generate:
    """Asks for the model's answer. The reply is a `Generation`."""

    prompt: Prompt
    max_new_tokens: int = 64
    temperature: float = 0.0
    seed: int = 0
    stop: Sequence[str] = field(default=(), kw_only=True)
    """The answer ends before the first of these texts."""


@dataclass(frozen=True)
class GenerateWithTools(Generate):
    tools: Sequence[Mapping[str, Any]] = ()
    """Function-calling schemas, for the chat template."""


@dataclass(frozen=True)
class TakesTools:
    """Asks whether the model's chat template offers tools. The reply is a bool."""


@dataclass(frozen=True)
class Score:
    """Asks how likely an answer is. The reply is a `Likelihood`."""

    prompt: Prompt
    answer: str


@dataclass(frozen=True)
class ScoreTokens:
    """As `Score`, for ids that training has rendered. All but the first are the answer."""

    ids: Sequence[int]


@dataclass(frozen=True)
class GradientNorm(Score):
    """Asks for the mean, over the weight tensors, of the L2 norm of the gradient of the answer's mean loss.

    An end token is left out. The reply is a float. Its probe needs `whole_distribution`.
    """


@dataclass(frozen=True)
class Choose:
    """Asks which option the answer begins with. Their first tokens must differ. The reply is a `Choice`."""

    prompt: Prompt
    options: Sequence[str]


@dataclass(frozen=True)
class Cut:
    """Asks for consecutive `Piece`s of a text, of so many of the model's tokens. None is all that is left."""

    text: str
    lengths: Sequence[int | None]


@dataclass(frozen=True)
class Choice:
    index: int | None
    """None where a model behind an API gave a reply that names no option."""
    probabilities: list[float] | None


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


Record = dict[str, Any]
Episode = Generator[Any, Any, Record]
"""Yielding a list of requests gets a list of replies. The record must be JSON."""


@dataclass(frozen=True)
class Helper:
    """A model that prepares or scores items, and is not itself evaluated."""

    role: Literal["language", "embedding", "nli", "labels"]
    spec: ModelSpec


@dataclass(frozen=True)
class Probe:
    """An episode with its arguments. These must be JSON, and all that its record depends on besides the model."""

    episode: Callable[..., Episode]
    arguments: dict[str, Any]
    _: KW_ONLY
    whole_distribution: bool = False
    """Runs it on the torch backend, which sees every token's probability and shares a prompt among its answers."""
    needs_weights: bool = False
    """Leaves it out for a model behind an API, which gives no likelihoods."""
    helper: Any = None
    """The `Helper` or `Responder` that answers in place of the evaluated model."""
    variant: str = ""
    """In an audit channel: which of its `altered_models` answers."""
    unkeyed: dict[str, Any] = field(default_factory=dict)
    """Further arguments that only say where something lies. Its digest must be among `arguments`."""
    _draft: str | None = None
    """What the first answer is likely to be. Greedy decoding checks it in one pass, and no record depends on it."""

    @cached_property
    def key(self) -> str:
        return digest(identity(self.episode), self.arguments, self.whole_distribution)


@dataclass(frozen=True)
class Outcome:
    status: str
    """`ok`, or one word for why the episode has no record."""
    record: Record
    cut_off: float | None = 0.0
    """The share of its generations that reached their token limit. None if that was not stored."""


def before_stops(text: str, stops: Sequence[str]) -> str:
    return text[: min((place for stop in stops if stop and (place := text.find(stop)) >= 0), default=len(text))]


def without_thinking(text: str) -> str:
    return _THINKING.sub("", text).strip()


def parse_choice(reply: str, options: Sequence[str]) -> int | None:
    """The option that a reply opens with or declares, or else the only one that it names."""
    names = [option.strip() for option in options]
    # "A" and "I" are words too, so before another word they do not count.
    option = rf"(?<![\w.])({'|'.join(map(re.escape, names))})(?!\w|[.,'’-]\w)(?<!\b[AI](?= (?!or |and |is )[a-z]))"
    flags = re.IGNORECASE if min(map(len, names)) > 1 else re.NOFLAG
    declared = re.findall(rf"(?i:answer|grade|score)(?: is)?\W*{option}", reply, flags)
    opening = re.findall(rf"^\W*{option}(?! ?(?:or|to|and) )", reply, flags)
    named = {name.casefold() for name in declared or opening or re.findall(option, reply, flags)}
    return [name.casefold() for name in names].index(named.pop()) if len(named) == 1 else None
