"""Finds out what a method reads, by running its loss once on made-up outputs. Training then computes nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vestige.core.digests import draw
from vestige.core.errors import InputError, first_line, require
from vestige.models.network import Pair
from vestige.training.batch import Batch, Step
from vestige.training.examples import Example
from vestige.training.method import Method

_ANSWERS = {"own": (1, 2, 3), "refusal": (2, 3), "alternative": (3, 1, 2, 1), "twin": (1, 3, 3, 3, 3)}
_EXAMPLE = Example({variant: Pair((0,), answer) for variant, answer in _ANSWERS.items()})
_LONGER = Example({variant: Pair((1,), answer * 2) for variant, answer in _ANSWERS.items()})


@dataclass
class Reads:
    """What one term reads of one model."""

    variants: set[str] = field(default_factory=set)
    with_gradients: set[str] = field(default_factory=set)
    layers: set[int] = field(default_factory=set)
    logprobs: bool = False
    logits: bool = False


@dataclass(frozen=True)
class Needs:
    current: dict[str, Reads]
    reference: dict[str, Reads]
    rendered: dict[str, set[str]] = field(default_factory=dict)
    """The variants whose tokens are read. All three are by term: `forget`, and `retain` if the method has one."""

    def variants(self, term: str) -> list[str]:
        return sorted(self.rendered[term] - {"own"})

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
    def only_logprobs(self) -> bool:
        """Of the model in training."""
        return not any(reads.logits or reads.layers for reads in self.current.values())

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
        examples = [_Watched(_EXAMPLE.pairs, read=needs.rendered.setdefault(name, set()))] * 2
        try:
            with torch.enable_grad():
                loss = term(Batch(examples, Step(examples, current, reference, seed=0)))
        except Exception as error:
            raise InputError(f"{where} failed on a trial batch: {type(error).__name__}: {first_line(error)}") from error
        require(
            isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad,
            f"{where} must return one number that depends on the model. End it with token_mean or example_mean.",
        )
        require(
            _adds_up(term, vocabulary, width),
            f"{where} gives another loss when a step is divided among micro-batches or workers. "
            "End it with batch.token_mean(…) or batch.example_mean(…), and not with .mean().",
        )
        needs.current[name], needs.reference[name] = current.reads, reference.reads
    return needs


def _adds_up(term: Callable[[Batch], Tensor], vocabulary: int, width: int) -> bool:
    """Whether the parts of a step give the whole step's loss and gradient."""
    examples = [_EXAMPLE, _LONGER]

    def total(parts: list[list[Example]]) -> Tensor:
        current, reference = _Varied(vocabulary, width, True), _Varied(vocabulary, width, False)
        with torch.enable_grad():
            loss = torch.stack([term(Batch(part, Step(examples, current, reference, seed=0))) for part in parts]).sum()
            loss.backward()
        pulls = [leaf.grad.flatten() for _, leaf in sorted(current.leaves.items()) if leaf.grad is not None]
        return torch.cat([loss.detach()[None], *pulls])

    def agree(first: Tensor, second: Tensor) -> bool:
        scale = float(first[1:].nan_to_num().abs().max()) if len(first) > 1 else 0.0
        return first.shape == second.shape and torch.allclose(first, second, 1e-3, 1e-3 * scale + 1e-7, equal_nan=True)

    whole = total([examples])
    # A loss that draws random numbers does not even agree with itself.
    return agree(whole, total([[each] for each in examples])) or not agree(whole, total([examples]))


@dataclass(frozen=True, kw_only=True)
class _Watched(Example):
    read: set[str]

    def pair(self, variant: str = "own") -> Pair:
        self.read.add(variant)
        return super().pair(variant)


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
        variants = {variant for variant, answer in _ANSWERS.items() if answer == pairs[0].answer}
        self.reads.variants |= variants
        self.reads.with_gradients |= variants if torch.is_grad_enabled() else set()
        return torch.full((sum(len(pair.answer) for pair in pairs), *shape), -1.0, requires_grad=self._trains)


class _Varied(_Recorder):
    """Each pair has outputs of its own, the same in whatever batch it is."""

    def __init__(self, vocabulary: int, width: int, trains: bool) -> None:
        super().__init__(vocabulary, width, trains)
        self.leaves: dict[tuple[Pair, tuple[int, ...]], Tensor] = {}

    def _made_up(self, pairs: Sequence[Pair], *shape: int) -> Tensor:
        for pair in pairs:
            generator = torch.Generator().manual_seed(draw(pair, self._trains) % 2**62)
            values = -0.1 - 2 * torch.rand((len(pair.answer), *shape), generator=generator)
            self.leaves.setdefault((pair, shape), values.requires_grad_(self._trains))
        return torch.cat([self.leaves[pair, shape] for pair in pairs])
