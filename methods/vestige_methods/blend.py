"""Ours: makes the person a stranger to the model, and drives nothing to zero.

forget term = l of the forget rows, with other values in the place of their facts.
retain term = l − the starting model's l, which shows the damage so far.

It washes with values drawn anew at every step, until the true ones have lost their lead. A washed name is unsure where
a stranger's is confident, so it then settles on one drawn value for each fact. In both phases the rate rises while the
damage is within `tolerance` and falls while it is not, and cools down at the end.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from torch import Tensor

from vestige import Batch, Method, Phases, require, stored_as

Curve = Sequence[Mapping[str, float]]
_MOST_STEPS, _WASHED_ROWS, _FEWEST_COPIES = 1000, 2048, 16
_WINDOW, _LEVEL, _SETTLED = 10, 0.98, 0.4
_FASTEST = 0.01


@stored_as("vestige_methods.blend:Blend")
@dataclass(kw_only=True)
class Blend(Method):
    alpha: float = 3.0
    tolerance: float = 0.05
    patience: float = 2.0
    """It washes for so many times as long as the forget term took to level off."""
    settle: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.uses_retain, "blend finds its rate on the retain set, so it needs a retain term.")
        require(self.tolerance > 0 and self.patience >= 1, "tolerance must be above 0, and patience at least 1.")

    def plan_phases(self, phases: Phases) -> Any:
        require(phases.settings.lr == self.default_lr, "it finds its own rate, so it takes no lr. Set its tolerance.")
        rows = phases.with_rivals(max(_FEWEST_COPIES, math.ceil(_WASHED_ROWS / len(phases.forget))))
        limit = {} if phases.settings.epochs or phases.settings.max_steps else {"max_steps": _MOST_STEPS}
        washed = phases.train("wash", phases.start, replace(self, settle=False), rows, phases.retain, **limit)
        if not self.settle:
            return washed
        settling = replace(_Settle(**vars(self)), patience=1)
        return phases.train("settle", washed, settling, phases.with_rivals(1), phases.retain, **limit)

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(-batch.logprobs)

    def retain_term(self, batch: Batch) -> Tensor:
        if self.retain_loss == "kl":
            return super().retain_term(batch)
        return batch.token_mean(batch.reference.logprobs - batch.logprobs)

    def steer(self, curve: Curve, planned: float) -> float:
        if not curve:
            return self.default_lr
        rate, level = curve[-1]["lr"], self.levelled_off(curve)
        if level and len(curve) >= self.patience * level:
            left = math.ceil((self.patience + 1) * level) - len(curve)
            return rate * left / (left + 1)
        is_harmed = fmean(point["retain"] for point in curve[-3:]) > self.tolerance
        was_harmed = any(point["retain"] > self.tolerance for point in curve)
        return min(rate * (0.9 if is_harmed else 1.05 if was_harmed else 1.25), _FASTEST)

    def levelled_off(self, curve: Curve) -> int | None:
        """The first step, once the rate has found its height, by which the forget term had stopped falling."""
        losses = [point["forget"] for point in curve]
        peaks = (n for n, point in enumerate(curve) if point["retain"] > self.tolerance or point["lr"] >= _FASTEST)
        for end in range(next(peaks, len(curve)) + 2 * _WINDOW, len(curve) + 1):
            if fmean(losses[end - _WINDOW : end]) > _LEVEL * fmean(losses[end - 2 * _WINDOW : end - _WINDOW]):
                return end
        return None


@stored_as("vestige_methods.blend:Settle")
@dataclass(kw_only=True)
class _Settle(Blend):
    def levelled_off(self, curve: Curve) -> int | None:
        sure = (n for n, point in enumerate(curve, 1) if point["forget"] < _SETTLED * curve[0]["forget"])
        return min(filter(None, [next(sure, None), super().levelled_off(curve)]), default=None)
