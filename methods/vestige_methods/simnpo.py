"""SimNPO (Fan et al. 2024): NPO with the answer's length in place of a reference model.

forget term = example mean of −(2/β) log σ(β(−S/n − δ)), with S the log p of an answer of n tokens
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import logsigmoid

from vestige import Batch, Method, require, stored_as


@stored_as("vestige_methods.simnpo:SimNPO")
@dataclass(kw_only=True)
class SimNPO(Method):
    beta: float = 4.5
    delta: float = 0.0
    gamma: float = 0.125

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.beta > 0, "beta must be above 0.")

    def forget_term(self, batch: Batch) -> Tensor:
        mean_loss = -batch.sums(batch.logprobs) / batch.lengths
        return batch.example_mean(-2 / self.beta * logsigmoid(self.beta * (mean_loss - self.delta)))
