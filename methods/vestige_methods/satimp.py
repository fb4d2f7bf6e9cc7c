"""Saturation and importance weighting (Yang et al. 2025).

forget term = token mean of w log p, with w = p^β1 (1 − p)^β2 and no gradient through w
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.satimp:SatImp")
@dataclass(kw_only=True)
class SatImp(Method):
    beta1: float = 5.0
    beta2: float = 1.0
    gamma: float = 0.1

    def forget_term(self, batch: Batch) -> Tensor:
        probs = batch.logprobs.detach().exp().clamp(max=1)
        return batch.token_mean(probs**self.beta1 * (1 - probs) ** self.beta2 * batch.logprobs)
