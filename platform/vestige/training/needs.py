"""Finds out what a method reads, by running its loss once on made-up outputs. Training then computes nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vestige.core.errors import InputError, first_line, require
from vestige.models.network import Pair
from vestige.training.batch import Batch, Step
from vestige.training.examples import Example
from vestige.training.method import Method

_ANSWERS = {"own": (1, 2, 3), "refusal": (2, 3), "alternative": (3, 1, 2, 1)}
_EXAMPLE = Example({variant: Pair((0,), answer) for variant, answer in _ANSWERS.items()})


@dataclass
class Reads:
    """What one term reads of one model."""

    variants: set[str] = field(default_factory=set)
    layers: set[int] = field(default_factory=set)
    logprobs: bool = False
    logits: bool = False


@dataclass(frozen=True)
class Needs:
    current: dict[str, Reads]
    reference: dict[str, Reads]
    """Both by term: `forget`, and `retain` if the method has one."""

    def variants(self, term: str) -> list[str]:
        return sorted((self.current[term].variants | self.reference[term].variants) - {"own"})

    @property
    def layers(self) -> set[int]:
        return {layer for reads in self._all for layer in reads.layers}

    @property
    def last_layer(self) -> int | None:
        """The highest layer that is read, if nothing is read from the head."""
        return None if any(reads.logprobs or reads.logits for reads in self._all) else max(self.layers)

    @property
    def reference_model(self) -> bool:
        """Log-probabilities alone are small enough to compute beforehand, so they need no second model."""
        return any(reads.logits or reads.layers for reads in self.reference.values())

    @property
    def _all(self) -> list[Reads]:
        return [*self.current.values(), *self.reference.values()]


def terms_of(method: Method) -> dict[str, Callable[[Batch], Tensor]]:
    return {"forget": method.forget_term} | ({"retain": method.retain_term} if method.uses_retain else {})


def find_needs(method: Method, vocabulary: int, width: int) -> Needs:
    needs = Needs({}, {})
    for name, term in terms_of(method).items():
        current, reference = _Recorder(vocabulary, width, True), _Recorder(vocabulary, width, False)
        where = f"{type(method).__name__}.{name}_term"
        try:
            with torch.enable_grad():
                loss = term(Batch([_EXAMPLE] * 2, Step([_EXAMPLE] * 2, current, reference, seed=0)))
        except Exception as error:
            raise InputError(f"{where} failed on a trial batch: {type(error).__name__}: {first_line(error)}") from error
        require(
            isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad,
            f"{where} must return one number that depends on the model. End it with token_mean or example_mean.",
        )
        needs.current[name], needs.reference[name] = current.reads, reference.reads
    return needs


class _Recorder:
    device = torch.device("cpu")

    def __init__(self, vocabulary: int, width: int, trains: bool) -> None:
        self.reads = Reads()
        self._vocabulary, self._width, self._trains = vocabulary, width, trains

    def logprobs(self, pairs: Sequence[Pair]) -> Tensor:
        self.reads.logprobs = True
        return self._made_up(pairs)

    def logits(self, pairs: Sequence[Pair]) -> Tensor:
        self.reads.logits = True
        return self._made_up(pairs, self._vocabulary)

    def hidden(self, pairs: Sequence[Pair], layer: int) -> Tensor:
        self.reads.layers.add(layer)
        return self._made_up(pairs, self._width)

    def _made_up(self, pairs: Sequence[Pair], *shape: int) -> Tensor:
        self.reads.variants |= {variant for variant, answer in _ANSWERS.items() if answer == pairs[0].answer}
        return torch.full((sum(len(pair.answer) for pair in pairs), *shape), -1.0, requires_grad=self._trains)
