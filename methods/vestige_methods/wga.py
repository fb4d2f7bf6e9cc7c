"""Weighted gradient ascent (Wang et al. 2025): tokens that are already unlikely are pushed less.

forget term = token mean of w log p, with w = p^β and no gradient through w
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.wga:WGA")
@dataclass(kw_only=True)
class WGA(Method):
    beta: float = 1.0

    def forget_term(self, batch: Batch) -> Tensor:
        weights = (self.beta * batch.logprobs.detach()).exp()
        return batch.token_mean(weights * batch.logprobs)
