"""Cross-entropy unlearning (Yang 2025).

forget term = token mean of the cross-entropy to the model's own distribution without the true token.
Each answer's first token is skipped, and there is no retain term.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from vestige import Batch, Method, RetainLoss, stored_as


@stored_as("vestige_methods.ceu:CEU")
@dataclass(kw_only=True)
class CEU(Method):
    retain_loss: RetainLoss = "none"

    def forget_term(self, batch: Batch) -> Tensor:
        teacher = batch.logits.detach().scatter(1, batch.targets[:, None], -torch.inf).softmax(-1)
        return batch.token_mean(cross_entropy(batch.logits, teacher, reduction="none"), skip=1)
