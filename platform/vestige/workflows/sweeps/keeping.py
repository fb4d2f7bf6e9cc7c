"""`sweep.keep`: drops the checkpoints of all trials but the best."""

from collections.abc import Collection, Sequence
from pathlib import Path

from vestige.models.files import MANIFEST
from vestige.results.tracking.runs import TrackedRun
from vestige.runtime.checkpoints import Checkpoint
from vestige.runtime.context import RunContext
from vestige.store.paths import StorePath
from vestige.workflows.sweeps.trials import is_a_trials_own
from vestige.workflows.upkeep.inventory import base_of, remove


class Keeper:
    def __init__(self, context: RunContext, run: TrackedRun) -> None:
        self._context, self._run = context, run
        self._own: dict[int, set[str]] = {}
        self._results: dict[int, str] = {}

    def note(self, trial: int, checkpoints: Sequence[Checkpoint], result: str | None) -> None:
        """A trial also has the checkpoints of its method's phases, of its snapshots and of the audit's attacks."""
        own = self._own.setdefault(trial, set())
        own.update(each.path for each in checkpoints if is_a_trials_own(each.step))
        if result in own:
            self._results[trial] = result

    def drop_all_but(self, best: Collection[int], at_the_end: bool = False) -> None:
        """Until the end, the best keep all of theirs, since a finalist needs them again."""
        paths = {path for own in self._own.values() for path in own}
        if at_the_end:
            needed = {self._place(self._results[trial]).name for trial in best if trial in self._results}
            needed |= {base_of(self._context.store.models / name) or name for name in needed}
        else:
            needed = {self._place(path).name for trial in best for path in self._own[trial]}
        dropped = []
        for path in paths:
            place = self._place(path)
            if place.name not in needed and not self._context.is_claimed_by_another(place):
                remove(self._context.store, place)
                dropped.append(path)
        self._run.mark_dropped(dropped)

    def if_kept(self, path: str | None) -> str | None:
        is_gone = path in self._results.values() and not (self._place(path or "") / MANIFEST).exists()
        return None if is_gone else path

    def _place(self, path: str) -> StorePath:
        return self._context.store.models / Path(path).name
