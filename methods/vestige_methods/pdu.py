"""Primal-dual unlearning (Entesari et al. 2025): flattens the logits, with the retain term as a constraint.

forget term = token mean of (largest logit − mean logit)²; total = gamma × forget + λ(retain − ε).
λ starts at alpha. After the warm-up epochs, each step sets λ ← max(0, λ + η(retain − ε)).
"""

from dataclasses import dataclass, field

from torch import Tensor

from vestige import Batch, Method, stored_as


@stored_as("vestige_methods.pdu:PDU")
@dataclass(kw_only=True)
class PDU(Method):
    epsilon: float = 0.3
    eta: float = 1.0
    dual_warmup_epochs: int = 1
    multiplier: float = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.multiplier = self.alpha

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean((batch.logits.amax(-1) - batch.logits.mean(-1)).square())

    @property
    def uses_retain(self) -> bool:
        return self.retain_loss != "none"

    @property
    def retain_weight(self) -> float:
        return self.multiplier

    def total(self, forget: float, retain: float) -> float:
        return self.gamma * forget + (self.multiplier * (retain - self.epsilon) if self.uses_retain else 0)

    def after_step(self, retain: float, epoch: int) -> None:
        if epoch >= self.dual_warmup_epochs:
            self.multiplier = max(0.0, self.multiplier + self.eta * (retain - self.epsilon))
