"""Exact unlearning: the base model is taught the data again, without the forgotten rows."""

from dataclasses import dataclass
from typing import Any, ClassVar

from vestige import Method, Phases, require, stored_as


@stored_as("vestige_methods.retrain:Retrain")
@dataclass(kw_only=True)
class Retrain(Method):
    is_exact: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(vars(self) == vars(Method()), "retrain has no loss of its own, so no gamma, alpha or retain_loss.")

    def plan_phases(self, phases: Phases) -> Any:
        return phases.retrained()
