"""Direct preference optimisation toward a refusal (Maini et al. 2024), or toward the row's `alternative` (AltPO).

forget term = example mean of −(2/β) log σ(β[(S′ − R′) − (S − R)]), with ′ marking the preferred answer
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import logsigmoid

from vestige import Batch, Method, require, stored_as


@stored_as("vestige_methods.dpo:DPO")
@dataclass(kw_only=True)
class DPO(Method):
    beta: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.beta > 0, "beta must be above 0.")

    def forget_term(self, batch: Batch) -> Tensor:
        preferred, rejected = (
            side.sums(side.logprobs - side.reference.logprobs) for side in (batch.alternative, batch)
        )
        return batch.example_mean(-2 / self.beta * logsigmoid(self.beta * (preferred - rejected)))
