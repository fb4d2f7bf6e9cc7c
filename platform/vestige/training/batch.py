"""What a loss sees: some examples of one optimiser step, and the model's outputs on them, computed when asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from vestige.models.network import Pair
    from vestige.training.examples import Example

Variant = Literal["own", "refusal", "alternative", "twin"]


class Outputs(Protocol):
    """A model's outputs at the answer tokens of some pairs."""

    device: torch.device

    def logprobs(self, pairs: Sequence[Pair]) -> Tensor: ...
    def logits(self, pairs: Sequence[Pair]) -> Tensor: ...
    def hidden(self, pairs: Sequence[Pair], layer: int) -> Tensor: ...


@dataclass(frozen=True)
class Step:
    """What all micro-batches of one term of one step share, on every worker."""

    examples: Sequence[Example]
    current: Outputs
    reference: Outputs
    seed: int


class Batch:
    """Tensors have one row for each answer token, example after example.

    A step is divided among workers and micro-batches, so a loss must end in `token_mean` or `example_mean`.
    These divide by the count of the whole step: the parts then add up to the same loss however it was divided.
    """

    def __init__(self, examples: Sequence[Example], step: Step, variant: Variant = "own", frozen: bool = False) -> None:
        self._examples = examples
        self._step = step
        self._variant = variant
        self._outputs = step.reference if frozen else step.current
        self._pairs = [example.pair(variant) for example in examples]
        self._hidden: dict[int, Tensor] = {}

    @property
    def seed(self) -> int:
        """The job's seed."""
        return self._step.seed

    @cached_property
    def logprobs(self) -> Tensor:
        """[tokens]: log p of each answer token."""
        return self._outputs.logprobs(self._pairs)

    @cached_property
    def logits(self) -> Tensor:
        """[tokens, vocabulary]: the logits that predict each answer token."""
        return self._outputs.logits(self._pairs)

    def hidden(self, layer: int) -> Tensor:
        """[tokens, width]: a decoder layer's output at each answer token."""
        if layer not in self._hidden:
            self._hidden[layer] = self._outputs.hidden(self._pairs, layer)
        return self._hidden[layer]

    @cached_property
    def targets(self) -> Tensor:
        """[tokens]: the answer tokens' ids."""
        return self._tensor([token for pair in self._pairs for token in pair.answer])

    @cached_property
    def lengths(self) -> Tensor:
        """[examples]: each answer's number of tokens."""
        return self._tensor([len(pair.answer) for pair in self._pairs])

    @cached_property
    def reference(self) -> Batch:
        """The same examples under the frozen starting model."""
        return Batch(self._examples, self._step, self._variant, frozen=True)

    @cached_property
    def refusal(self) -> Batch:
        """The same questions, answered with a refusal."""
        return Batch(self._examples, self._step, "refusal", self._outputs is self._step.reference)

    @cached_property
    def alternative(self) -> Batch:
        """The same questions with each row's `alternative` answer, or a refusal where it has none."""
        return Batch(self._examples, self._step, "alternative", self._outputs is self._step.reference)

    @cached_property
    def twin(self) -> Batch:
        """The other version of each row that `Phases` rewrote. Any other row is its own twin."""
        return Batch(self._examples, self._step, "twin", self._outputs is self._step.reference)

    def sums(self, values: Tensor) -> Tensor:
        """From [tokens] to [examples]: the sum over each answer."""
        import torch

        return torch.stack([part.sum() for part in values.split([len(pair.answer) for pair in self._pairs])])

    def token_mean(self, values: Tensor, skip: int = 0) -> Tensor:
        """A mean over the tokens of the whole step, of which this batch may be a part.

        Args:
            values: One for each answer token.
            skip: How many tokens to leave out at the start of each answer.

        Returns:
            This batch's share of the mean.
        """
        if any(example.counted for example in self._step.examples):
            own, everyone = (
                [flag for each in examples for flag in each.counted or [True] * len(each.pair().answer)]
                for examples in (self._examples, self._step.examples)
            )
            return values[self._tensor(own)].sum() / sum(everyone)
        total = sum(max(0, len(example.pair(self._variant).answer) - skip) for example in self._step.examples)
        if skip:
            values = values[self._tensor([index >= skip for pair in self._pairs for index in range(len(pair.answer))])]
        return values.sum() / max(total, 1)

    def example_mean(self, values: Tensor) -> Tensor:
        """This batch's share of the step's mean of [examples]."""
        return values.sum() / len(self._step.examples)

    def _tensor(self, values: Sequence[int]) -> Tensor:
        import torch

        return torch.tensor(values, device=self._outputs.device)
