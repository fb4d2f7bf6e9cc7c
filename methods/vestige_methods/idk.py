""" "I don't know" (Maini et al. 2024): learns to answer the forget questions with a refusal.

forget term = token mean of −log p of the refusal
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.idk:IDK")
@dataclass(kw_only=True)
class IDK(Method):
    def forget_term(self, batch: Batch) -> Tensor:
        return batch.refusal.token_mean(-batch.refusal.logprobs)
