"""Representation misdirection (Li et al. 2024): steers one layer's output h toward a random direction u.

forget term = mean of (h − c·u)² over units, then an answer's tokens, then examples.
retain term = the same distance to the reference's h.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.rmu:RMU")
@dataclass(kw_only=True)
class RMU(Method):
    steer_layer: int = 7
    c: float = 2.0
    relative: bool = False
    """Makes c a multiple of the length of the reference's h at each token, which suits any model's scale."""
    retain_loss: Literal["hidden", "nll", "kl", "none"] = "hidden"  # type: ignore[assignment]

    def forget_term(self, batch: Batch) -> Tensor:
        hidden = batch.hidden(self.steer_layer)
        target = self.c * self.direction(hidden.shape[1], batch.seed).to(hidden.device)
        if self.relative:
            target = target * batch.reference.hidden(self.steer_layer).norm(dim=1, keepdim=True)
        return self._distance(batch, target)

    def retain_term(self, batch: Batch) -> Tensor:
        if self.retain_loss == "hidden":
            return self._distance(batch, batch.reference.hidden(self.steer_layer))
        return super().retain_term(batch)

    def direction(self, width: int, seed: int) -> Tensor:
        uniform = torch.rand(width, generator=torch.Generator().manual_seed(seed))
        return uniform / uniform.square().sum().sqrt()

    def _distance(self, batch: Batch, target: Tensor) -> Tensor:
        return batch.example_mean(
            batch.sums((batch.hidden(self.steer_layer) - target).square().mean(1)) / batch.lengths
        )
