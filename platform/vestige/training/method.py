"""The base of every unlearning method."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from vestige.core.errors import require
from vestige.core.identity import stored_as
from vestige.training.settings import TrainSettings

if TYPE_CHECKING:
    from torch import Tensor

    from vestige.training.batch import Batch

RetainLoss = Literal["nll", "kl", "none"]
_LEVEL, _LEVEL_LAPS, _LONGEST_LAP = 0.95, 5, 200
_NEARLY, _COOLING = 1.2, 0.5
"""Cooling down lowers the loss further. It takes so large a share of the steps before it."""


@dataclass(kw_only=True)
class Method:
    """total = gamma × forget term + alpha × retain term.

    A subclass is a dataclass: its fields are its keys in the job's `unlearn` section.
    Fields with `init=False` are its state, which is saved with each checkpoint.
    """

    gamma: float = 1.0
    alpha: float = 1.0
    retain_loss: RetainLoss = "nll"

    default_lr: ClassVar[float] = 1e-5
    is_exact: ClassVar[bool] = False
    """Its model is the base, taught the other rows, and so never sees the forgotten ones."""
    vocabulary_epsilon: ClassVar[float] = 1e-8
    """Adam's, for the embeddings and the head. A row whose gradients are far below it hardly moves."""

    def __post_init__(self) -> None:
        require(self.gamma >= 0 and self.alpha >= 0, "gamma and alpha must not be negative.")

    def plan_phases(self, phases: Any) -> Any:
        """Lays out the work on a `Phases`, and returns the model of the last phase. By default it has one."""
        return phases.train("loss", phases.start, self, phases.forget, phases.retain)

    def forget_term(self, batch: Batch) -> Tensor:
        """The loss that makes the model forget.

        Args:
            batch: Rows of the forget set.

        Returns:
            One number, from `batch.token_mean` or `batch.example_mean`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forget_term")

    def retain_term(self, batch: Batch) -> Tensor:
        if self.retain_loss == "kl":
            reference = batch.reference.logits.log_softmax(-1)
            return batch.token_mean((reference.exp() * (reference - batch.logits.log_softmax(-1))).sum(-1))
        return batch.token_mean(-batch.logprobs)

    @property
    def uses_retain(self) -> bool:
        return self.retain_loss != "none" and self.alpha > 0

    @property
    def retain_weight(self) -> float:
        return self.alpha

    def total(self, forget: float, retain: float) -> float:
        return self.gamma * forget + self.retain_weight * retain

    def steer(self, curve: Sequence[Mapping[str, float]], planned: float) -> float:
        """Chooses the next learning rate.

        Args:
            curve: Each earlier step's `forget`, `retain`, `lr` and any `watched`.
            planned: The schedule's rate for the next step.

        Returns:
            The rate to use. 0 ends the training.
        """
        return planned

    def after_step(self, retain: float, epoch: int) -> None:
        """Called on every worker with the whole step's retain term. Epochs count from 0."""


@stored_as("vestige.training.method:Learn")
@dataclass(kw_only=True)
class Learn(Method):
    """Fine-tuning and pre-training: the only term is the likelihood of the examples."""

    retain_loss: RetainLoss = "none"

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(-batch.logprobs)


@stored_as("vestige.training.method:LearnUntil")
@dataclass(kw_only=True)
class LearnUntil(Learn):
    """For a training whose length is not known."""

    loss: float
    rate: float
    lap: int
    """The steps over which the loss is averaged."""

    def steer(self, curve: Sequence[Mapping[str, float]], planned: float) -> float:
        losses = [point["forget"] for point in curve]
        laps = [fmean(losses[end - self.lap : end]) for end in range(self.lap, len(losses) + 1, self.lap)]
        for done, loss in enumerate(laps, 1):
            has_levelled = done > _LEVEL_LAPS and loss > _LEVEL * laps[done - 1 - _LEVEL_LAPS]
            if loss <= _NEARLY * self.loss or has_levelled:
                cooling = max(1, round(done * self.lap * _COOLING))
                return self.rate * max(0, 1 - (len(curve) - done * self.lap) / cooling)
        return self.rate * min(1, (len(curve) + 1) / self.lap)


@stored_as("vestige.training.method:LearnToCatchUp")
@dataclass(kw_only=True)
class LearnToCatchUp(Learn):
    """One recipe does not always learn equally well. The schedule's further steps are for a run that fell short."""

    loss: float
    lap: int

    def steer(self, curve: Sequence[Mapping[str, float]], planned: float) -> float:
        has_ended = len(curve) > 1 and curve[-2]["lr"] > curve[-1]["lr"] < planned
        is_there = has_ended and fmean(point["forget"] for point in curve[-self.lap :]) <= _NEARLY * self.loss
        return 0 if is_there else planned


def learning(settings: TrainSettings, rows: int, replays: bool = False) -> Learn:
    """With `replays`, the retain term goes on teaching what the model learnt before."""
    lap = min(math.ceil(rows / settings.batch_size), _LONGEST_LAP)
    shared: dict[str, Any] = {"retain_loss": "nll" if replays else "none"}
    if settings.until_loss is not None:
        return LearnUntil(loss=settings.until_loss, rate=settings.lr, lap=lap, **shared)
    if settings.catch_up is not None:
        return LearnToCatchUp(loss=settings.catch_up, lap=lap, **shared)
    return Learn(**shared)


@dataclass(kw_only=True)
class Edit(Method):
    """Changes the weights by a rule of its own, in place of the optimiser. Its `forget_term` gives the gradients."""

    runs_model: ClassVar[bool] = True
    """False if it only does arithmetic on weights. It then has one worker, and no GPU."""

    def plan_phases(self, phases: Any) -> Any:
        return phases.edit("edit", phases.start, self, phases.retain)

    def forget_term(self, batch: Batch) -> Tensor:
        return batch.token_mean(-batch.logprobs)

    def edit(self, bench: Any) -> None:
        """Leaves its result in the `Workbench`'s weights. It runs on every worker, and must do the same on each."""
        raise NotImplementedError(f"{type(self).__name__} must define edit")


def runs_model(method: Method | None) -> bool:
    return not isinstance(method, Edit) or method.runs_model


@dataclass(kw_only=True)
class Search(Method):
    """Tries methods in turn, until one passes a quick audit. The job's own audit then tests that one afresh."""

    exact_method: ClassVar[str | None] = None
    """What runs in its place where the base is known, unless the job gives one of the search's own keys."""

    def attempts(self) -> Sequence[Method]:
        raise NotImplementedError(f"{type(self).__name__} must define attempts")
