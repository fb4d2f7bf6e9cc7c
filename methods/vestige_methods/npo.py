"""Negative preference optimisation (Zhang et al. 2024).

forget term = example mean of −(2/β) log σ(−β(S − R)), with S and R an answer's log p now and at the start
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import logsigmoid

from vestige import Batch, Method, require, stored_as


@stored_as("vestige_methods.npo:NPO")
@dataclass(kw_only=True)
class NPO(Method):
    beta: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.beta > 0, "beta must be above 0.")

    def forget_term(self, batch: Batch) -> Tensor:
        log_ratio = batch.sums(batch.logprobs - batch.reference.logprobs)
        return batch.example_mean(-2 / self.beta * logsigmoid(-self.beta * log_ratio))
