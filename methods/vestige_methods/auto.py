"""`retrain` wherever the base is known, and else `blend` at rising strength.

Each attempt of `blend` washes half as long again, and makes the person like another stranger.
"""

from dataclasses import dataclass
from typing import ClassVar

from vestige import Method, Search, require, stored_as
from vestige_methods.blend import Blend

_MOST_ATTEMPTS = 8


@stored_as("vestige_methods.auto:Auto")
@dataclass(kw_only=True)
class Auto(Search):
    budget: int = 3
    """The most attempts."""
    skip: int = 0
    """It leaves out so many of the weakest."""

    default_lr: ClassVar[float] = Blend.default_lr
    exact_method: ClassVar[str | None] = "retrain"

    def __post_init__(self) -> None:
        require(vars(self).items() >= vars(Method()).items(), "auto sets gamma, alpha and retain_loss itself.")
        require(self.budget > 0 and self.skip >= 0, "budget must be at least 1, and skip must not be negative.")
        require(self.skip + self.budget <= _MOST_ATTEMPTS, f"skip and budget may add up to {_MOST_ATTEMPTS} at most.")

    def attempts(self) -> list[Method]:
        return [Blend(patience=2 * 1.5**n, stranger=n) for n in range(self.skip, self.skip + self.budget)]
