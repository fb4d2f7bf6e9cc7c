"""The outputs that losses read: from the model in training, and from the frozen reference."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from vestige.core.errors import RunError
from vestige.models.network import Network, Pair
from vestige.training import memory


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
        rows = memory.logit_rows(self.network.module.config)
        if self.network.packs and len(targets) > rows:
            states, places = self.network.last_states(pairs)
            slices = zip(states.index_select(0, places).split(rows), targets.split(rows), strict=True)
            return torch.cat([checkpoint(self._of_slice, *each, use_reentrant=False) for each in slices])
        logprobs: Tensor = _TargetLogprobs.apply(*self.network.logits(pairs), targets)
        return logprobs

    def _of_slice(self, states: Tensor, targets: Tensor) -> Tensor:
        """Its logits are computed again for the backward pass, so that only one slice's exist at a time."""
        return -cross_entropy(self.network.head(states).float(), targets, reduction="none")

    def logits(self, pairs: Sequence[Pair]) -> Tensor:
        logits, rows = self.network.logits(pairs)
        return logits.index_select(0, rows).float()

    def hidden(self, pairs: Sequence[Pair], layer: int) -> Tensor:
        return self.network.hidden(pairs, layer).float()


class SharedPass(NetworkOutputs):
    """One forward pass gives the log-probabilities that all terms read."""

    def __init__(self, network: Network, pairs: Sequence[Pair]) -> None:
        super().__init__(network)
        self._pairs = list(dict.fromkeys(pairs))

    @cached_property
    def _known(self) -> dict[Pair, Tensor]:
        parts = super().logprobs(self._pairs).split([len(pair.answer) for pair in self._pairs])
        return dict(zip(self._pairs, parts, strict=True))

    def logprobs(self, pairs: Sequence[Pair]) -> Tensor:
        if not (torch.is_grad_enabled() and all(pair in self._known for pair in pairs)):
            return super().logprobs(pairs)
        return torch.cat([self._known[pair] for pair in pairs])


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
