"""Gradient difference (Liu et al. 2022): ascent on the forget set, descent on the retain set.

forget term = token mean of log p
"""

from dataclasses import dataclass

from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.graddiff:GradDiff")
@dataclass(kw_only=True)
class GradDiff(Method):
    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(batch.logprobs)
