"""The outputs that losses read: from the model in training, and from the frozen reference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from vestige.core.errors import RunError
from vestige.models.network import Network, Pair


class _TargetLogprobs(torch.autograd.Function):
    """log_softmax(logits)[rows, targets], with one buffer of the logits' size instead of three."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        ctx.logprobs, ctx.dtype = logits.log_softmax(-1, dtype=torch.float32), logits.dtype
        ctx.save_for_backward(rows, targets)
        chosen: Tensor = ctx.logprobs[rows, targets]
        return chosen

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, targets = ctx.saved_tensors
        # The log-probabilities become the gradient in place.
        result, ctx.logprobs = ctx.logprobs, None
        result.exp_().mul_(-gradient.new_zeros(len(result)).index_add_(0, rows, gradient)[:, None])
        return result.index_put_((rows, targets), gradient, accumulate=True).to(ctx.dtype), None, None


class NetworkOutputs:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.device = network.device

    def logprobs(self, pairs: Sequence[Pair]) -> Tensor:
        targets = torch.tensor([token for pair in pairs for token in pair.answer], device=self.device)
        logprobs: Tensor = _TargetLogprobs.apply(*self.network.logits(pairs), targets)
        return logprobs

    def logits(self, pairs: Sequence[Pair]) -> Tensor:
        logits, rows = self.network.logits(pairs)
        return logits.index_select(0, rows).float()

    def hidden(self, pairs: Sequence[Pair], layer: int) -> Tensor:
        return self.network.hidden(pairs, layer).float()


class ReferenceOutputs:
    """Log-probabilities come from `known`. The rest needs a `model`, and `run` calls it at the starting weights."""

    def __init__(
        self,
        device: torch.device,
        known: Mapping[Pair, Tensor],
        model: NetworkOutputs | None = None,
        run: Callable[[Callable[[], Tensor]], Tensor] = lambda compute: compute(),
    ) -> None:
        self.device = device
        self._known, self._model, self._run = known, model, run

    def logprobs(self, pairs: Sequence[Pair]) -> Tensor:
        if all(pair in self._known for pair in pairs):
            return torch.cat([self._known[pair] for pair in pairs]).to(self.device)
        return self._compute(lambda model: model.logprobs(pairs))

    def logits(self, pairs: Sequence[Pair]) -> Tensor:
        return self._compute(lambda model: model.logits(pairs))

    def hidden(self, pairs: Sequence[Pair], layer: int) -> Tensor:
        return self._compute(lambda model: model.hidden(pairs, layer))

    def _compute(self, read: Callable[[NetworkOutputs], Tensor]) -> Tensor:
        if (model := self._model) is None:
            raise RunError(
                "The method read more of the reference than on its trial batch. It must always read the same."
            )
        with torch.no_grad():
            return self._run(lambda: read(model))
