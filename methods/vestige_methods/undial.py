"""UNDIAL (Dong et al. 2024): self-distillation toward the starting model with the true token made less likely.

forget term = token mean of the cross-entropy to softmax(reference logits − β at the true token)
"""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn.functional import cross_entropy

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.undial:UNDIAL")
@dataclass(kw_only=True)
class UNDIAL(Method):
    beta: float = 10.0
    alpha: float = 0.0

    default_lr: ClassVar[float] = 1e-4

    def forget_term(self, batch: Batch) -> Tensor:
        reference, true = batch.reference.logits, batch.targets[:, None]
        teacher = reference.scatter(1, true, reference.gather(1, true) - self.beta).softmax(-1)
        return batch.token_mean(cross_entropy(batch.logits, teacher, reduction="none"))
