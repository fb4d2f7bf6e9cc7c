"""Gradient ascent (Jang et al. 2023).

forget term = token mean of log p, with no retain term.
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, RetainLoss, stored_as


@stored_as("vestige_methods.ga:GradientAscent")
@dataclass(kw_only=True)
class GradientAscent(Method):
    retain_loss: RetainLoss = "none"

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(batch.logprobs)
