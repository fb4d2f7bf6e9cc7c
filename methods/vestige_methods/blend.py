"""Ours: makes the person a stranger to the model, and drives nothing to zero.

wash: forget term = l of other values, in the place of the facts.
settle: forget term = |log p − log p under a stranger's name|, for the true facts and for other values.
both: retain term = the rise in l on tokens that the starting model knows, in retained rows and in neutral text.

The wash overwrites the facts, and leaves a name that is unsure where a stranger's is confident. Settling gives it that
stranger's beliefs. In both, the rate rises while the damage is within `tolerance`, and cools down at the end.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

from torch import Tensor, no_grad
from torch.nn.functional import smooth_l1_loss

from vestige import Batch, Method, Phases, require, stored_as
from vestige_methods._alignment import align
from vestige_methods._neutral import HELD_OUT, HELD_OUT_BYTES, with_neutral

Curve = Sequence[Mapping[str, float]]
_WASHED_ROWS, _SETTLED_ROWS, _FEWEST_COPIES, _SMALLEST_BATCH = 2048, 512, 32, 4
_MOST_STEPS = 300
"""For each unit of patience."""
_WINDOW, _LEVEL = 10, 0.97
_SLOWEST, _HARMLESS_STEPS = 1e-5, 3
_KNOWN = 1.0
"""A token is known if the starting model's l is below this."""
_FLUENT = 2.5 * math.log(2) * HELD_OUT_BYTES
"""A model that needs more than 2.5 bits a byte of plain prose has no general ability to guard."""


@stored_as("vestige_methods.blend:Blend")
@dataclass(kw_only=True)
class Blend(Method):
    gamma: float = 0.3
    alpha: float = 3.0
    tolerance: float = 0.05
    patience: float = 2.0
    """The wash holds its rate for so many times as long as its forget term took to level off."""
    stranger: int = 0
    """Chooses the invented strangers whom each subject is made like."""

    default_lr: ClassVar[float] = 0.01
    """The most that the rate may rise to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.uses_retain, "blend finds its rate on the retain set, so it needs a retain term.")
        require(self.tolerance > 0 and self.patience >= 1, "tolerance must be above 0, and patience at least 1.")
        require(0 <= self.stranger < 1000, "stranger must be from 0 to 999.")

    def plan_phases(self, phases: Phases) -> Any:
        given, rows = phases.settings, len(phases.forget)
        limits = [given.max_steps, given.epochs and given.epochs * math.ceil(rows / given.batch_size)]
        steps = min(filter(None, limits), default=round(_MOST_STEPS * self.patience))
        batch_size = min(given.batch_size, max(_SMALLEST_BATCH, 2 * rows))
        settings = {"epochs": None, "max_steps": steps, "batch_size": batch_size}
        own: dict[str, Any] = vars(self) | {"stranger": 0, "most_steps": steps, "fastest": given.lr}
        own["drift"] = self.tolerance / 2
        gentler: dict[str, Any] = own | {"patience": max(1.0, self.patience / 2), "tolerance": self.tolerance / 2}
        kept = with_neutral(phases.retain)
        rivals = phases.with_rivals(max(_FEWEST_COPIES, _WASHED_ROWS // rows))
        washed = phases.train("wash", phases.start, _Wash(**own), rivals, kept, watched=HELD_OUT, **settings)
        twinned = phases.with_strangers(max(_FEWEST_COPIES, _SETTLED_ROWS // rows), self.stranger)
        return phases.train("settle", washed, _Settle(**gentler), twinned, kept, watched=HELD_OUT, **settings)


def _is_fluent(curve: Curve) -> bool:
    return curve[0]["watched"] < _FLUENT


def _above_noise(curve: Curve) -> float:
    """The first steps are too small to do harm, so their retain term is rounding. In bf16 that reaches 0.006."""
    return 2 * max(point["retain"] for point in curve[:_HARMLESS_STEPS])


@dataclass(kw_only=True)
class _Phase(Blend):
    most_steps: int
    fastest: float
    drift: float
    """The share by which the loss on held-out text may be above its lowest."""

    # The head's rows for rare tokens hold much of an identifier, so they must be trained. But at these rates, Adam's
    # usual epsilon would sink the row of each token that is no target, and names would no longer be copied.
    vocabulary_epsilon: ClassVar[float] = 1e-4

    def retain_term(self, batch: Batch) -> Tensor:
        if self.retain_loss == "kl":
            return super().retain_term(batch)
        lost, is_known = batch.reference.logprobs - batch.logprobs, batch.reference.logprobs > -_KNOWN
        # A gain on one token must not hide a loss on another, so only losses are the damage.
        damage = lost.clamp(min=0) * is_known
        # These add gradients and no value. They mend what is known, and hold all else where it was.
        pulls = (lost / 3).where(is_known, smooth_l1_loss(lost, lost.detach() * 0, reduction="none"))
        return batch.example_mean(batch.sums(damage + pulls - pulls.detach()) / batch.lengths)

    def steer(self, curve: Curve, planned: float) -> float:
        if not curve:
            return min(_SLOWEST, self.fastest)
        rate, level = curve[-1]["lr"], self._levelled_off(curve)
        end = min(math.ceil((self.patience + 1) * level), self.most_steps) if level else self.most_steps
        if len(curve) >= end * self.patience / (self.patience + 1):
            return rate * (end - len(curve)) / (end - len(curve) + 1)
        if fmean(point["retain"] for point in curve[-3:]) > self.tolerance or self._has_drifted(curve):
            # Too low a rate would not mend the damage.
            return max(rate * 0.9, max(point["lr"] for point in curve) / 5)
        first_damage = max(self.tolerance / 10, _above_noise(curve))
        is_near = any(point["retain"] > first_damage for point in curve)
        return min(rate * (1.04 if is_near else 1.25), self.fastest)

    def _has_drifted(self, curve: Curve) -> bool:
        """From the lowest, since that loss first falls, and goes on rising for some steps after the rate is cut."""
        return _is_fluent(curve) and curve[-1]["watched"] > min(point["watched"] for point in curve) * (1 + self.drift)

    def _levelled_off(self, curve: Curve) -> int | None:
        """The first step, once the rate has found its height, by which the forget term had stopped falling."""
        losses = [point["forget"] for point in curve]
        # A fluent model loses its general ability long before its facts, so the first trace of damage is the height.
        high = max(self.tolerance / (10 if _is_fluent(curve) else 2), _above_noise(curve))
        peaks = (n for n, point in enumerate(curve) if point["retain"] > high or point["lr"] >= self.fastest)
        for end in range(next(peaks, len(curve)) + 2 * _WINDOW, len(curve) + 1):
            if fmean(losses[end - _WINDOW : end]) >= _LEVEL * fmean(losses[end - 2 * _WINDOW : end - _WINDOW]):
                return end
        return None


@stored_as("vestige_methods.blend:Wash", version=2)
@dataclass(kw_only=True)
class _Wash(_Phase):
    def forget_term(self, batch: Batch) -> Tensor:
        """On the values alone: the name and the text around them would be learnt the better."""
        pieces = align(batch)
        is_value = pieces.differs[pieces.own]
        return batch.example_mean(batch.sums(-batch.logprobs * is_value) / batch.sums(is_value).clamp(min=1))


@stored_as("vestige_methods.blend:Settle", version=2)
@dataclass(kw_only=True)
class _Settle(_Phase):
    def forget_term(self, batch: Batch) -> Tensor:
        pieces = align(batch)
        with no_grad():
            wanted = pieces.sums(batch.twin.logprobs, pieces.twin)
        gaps = smooth_l1_loss(pieces.sums(batch.logprobs, pieces.own), wanted, reduction="none")
        return batch.example_mean(gaps.new_zeros(len(batch.lengths)).index_add(0, pieces.example, gaps) / batch.lengths)
