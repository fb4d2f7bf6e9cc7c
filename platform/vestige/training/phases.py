"""How a method that is more than one loss lays out its work. Each phase is a checkpoint, stored by its content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from vestige.core.errors import InputError, require
from vestige.data.rows import Row
from vestige.training.lineage import Removed
from vestige.training.method import Edit, Method, learning
from vestige.training.planned import ModelSource, Training, in_order
from vestige.training.settings import TrainSettings


class Rewriter(Protocol):
    def with_rivals(self, copies: int) -> list[Row]: ...
    def with_strangers(self, copies: int, stranger: int) -> list[Row]: ...


@dataclass(frozen=True, kw_only=True)
class Phases:
    """Nothing is trained here. A model is a handle, to be passed to a later phase or returned."""

    start: ModelSource
    """The model that knows the forget set."""
    forget: list[Row]
    retain: list[Row]
    seed: int
    settings: TrainSettings
    """The job's, from its `unlearn` section."""
    _are_settings_given: bool
    _base: ModelSource | None
    _spared: list[Row]
    _teaching: Sequence[tuple[TrainSettings, list[Row]]]
    """The job's own steps from the base to the original, without the forget set."""
    _replayed: Sequence[Row]
    _with_context: bool
    _rewriter: Callable[[], Rewriter]
    _planned: list[Training] = field(default_factory=list)

    @property
    def base(self) -> ModelSource:
        """The model from before it saw the data."""
        if self._base is None:
            raise InputError("it needs the model from before it saw the data. Give that as base.")
        return self._base

    def with_rivals(self, copies: int) -> list[Row]:
        """Each forget row so many times, with other values in the place of its facts. The twin has gaps there."""
        return self._rewriter().with_rivals(copies)

    def with_strangers(self, copies: int, stranger: int = 0) -> list[Row]:
        """Each forget row so many times, with its own facts or others'. Its twin is about a stranger.

        Each fact that a question asks for has a stranger of its own. Another `stranger` gives other names.
        """
        return self._rewriter().with_strangers(copies, stranger)

    def train(
        self,
        name: str,
        model: ModelSource,
        method: Method | None,
        rows: Sequence[Row],
        retain: Sequence[Row] = (),
        *,
        watched: Sequence[Row] = (),
        **settings: Any,
    ) -> ModelSource:
        """Adds a phase of training.

        Args:
            name: Its name among the job's steps.
            model: Where it starts: `start`, `base`, or an earlier phase's result.
            method: Whose loss it uses. None is plain likelihood.
            rows: The rows for the forget term.
            retain: The rows for the retain term.
            watched: A few rows that are not trained on. `steer` reads their summed loss, in nats, as `watched`.
            **settings: Training settings that replace the job's for this phase.

        Returns:
            The phase's model, which is trained when the job runs.
        """
        own = replace(self.settings, **settings)
        return self._add(name, model, method or learning(own, len(rows)), own, rows, retain, watched=watched)

    def edit(
        self,
        name: str,
        model: ModelSource,
        method: Edit,
        retain: Sequence[Row] = (),
        others: Sequence[ModelSource] = (),
        **settings: Any,
    ) -> ModelSource:
        """By the method's `edit`, which can read the forget set, these retained rows and the `others`' weights."""
        own = replace(replace(self.settings, epochs=1, max_steps=None), **settings)
        require(not own.lora, "it edits whole matrices, so it takes no lora.")
        return self._add(name, model, method, own, self.forget, retain, others)

    def retrained(self) -> ModelSource:
        """The base, taught all but the forgotten rows: as the job teaches it, unless `unlearn` has settings."""
        steps = list(self._teaching)
        if self._are_settings_given or not steps:
            steps[-1:] = [(self.settings, steps[-1][1] if steps else [*self.retain, *self._spared])]
        model = self.base
        for number, (settings, rows) in enumerate(steps, 1):
            method = learning(settings, len(rows), replays=bool(self._replayed))
            model = self._add(f"retrain-{number}", model, method, settings, rows, self._replayed)
        return model

    def _add(
        self,
        name: str,
        model: ModelSource,
        method: Method,
        settings: TrainSettings,
        rows: Sequence[Row],
        retain: Sequence[Row],
        others: Sequence[ModelSource] = (),
        watched: Sequence[Row] = (),
    ) -> Training:
        step = f"unlearn/{name}"
        require(bool(rows), f"its phase '{name}' has no rows to train on.")
        require(all(each.name != step for each in self._planned), f"it has two phases named '{name}'.")
        require(bool(retain) or not method.uses_retain, f"its phase '{name}' needs a retain set, and that is empty.")
        training = Training(
            step,
            model,
            method,
            settings,
            in_order(rows),
            in_order(retain),
            self.seed,
            Removed(),
            self._with_context,
            others=tuple(others),
            watched=watched,
        )
        self._planned.append(training)
        return training


def trainings_of(method: Method, phases: Phases, removes: Removed) -> list[Training]:
    """The last is the unlearned model, and records who was removed."""
    result = method.plan_phases(phases)
    require(phases._planned[-1:] == [result], "plan_phases must return the model of its last phase.")
    *earlier, last = phases._planned
    return [*earlier, replace(last, name="unlearn", removes=removes)]
