"""KL minimisation (Maini et al. 2024): ascent on the forget set, held to the starting model on the retain set.

forget term = token mean of log p; retain term = token mean of KL(reference ‖ current)
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, RetainLoss, stored_as


@stored_as("vestige_methods.kl:KLMin")
@dataclass(kw_only=True)
class KLMin(Method):
    retain_loss: RetainLoss = "kl"

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(batch.logprobs)
