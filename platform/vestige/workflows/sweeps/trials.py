"""One trial's work, in Tune's actor or in the driver. It tells the driver by events, and Tune by reports."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, RunError, first_line
from vestige.core.files import read_finished, write_json
from vestige.core.secrets import without_password
from vestige.data.rows import Dataset
from vestige.job.plan import Plan
from vestige.job.sweep import Trial, screened
from vestige.results.schema import RunResult, TrialResult
from vestige.results.summary import FORMAT, NAME, as_json, from_json, read_summary
from vestige.runtime.checkpoints import Checkpoint, SavedProgress, is_whole
from vestige.runtime.context import RunContext
from vestige.runtime.settings import Where
from vestige.runtime.trials import CACHED, SCORE, SNAPSHOT, Config, Report
from vestige.store.paths import StorePath
from vestige.training.planned import Training
from vestige.workflows.experiment import checkpoints_of, measure_models, run_plan
from vestige.workflows.sweeps.proposals import trial_of
from vestige.workflows.sweeps.ranking import Objective
from vestige.workflows.sweeps.records import CURVES, has_rows_to_retry, is_finished, record_of

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Started:
    pass


@dataclass(frozen=True)
class Stepped:
    step: str
    point: dict[str, float]


@dataclass(frozen=True)
class Ended:
    trial: TrialResult
    record: str | None
    """Its place in the store, if it ran to its end."""
    checkpoints: Sequence[Checkpoint]
    snapshots: Sequence[TrialResult]
    seconds: float = 0.0


@dataclass(frozen=True)
class Paused:
    """The trial waits for the scheduler."""

    if_stopped: Ended
    note: StorePath
    progress: SavedProgress

    def stop(self) -> Ended:
        write_json(self.note, {"format": FORMAT, "ended": as_json(self.if_stopped)})
        self.progress.remove()
        return self.if_stopped


def is_a_trials_own(step: str) -> bool:
    return step.startswith(("unlearn", "relearn/unlearned"))


@lru_cache(maxsize=1)
def data_of_sweep(folder: StorePath) -> dict[str, Dataset]:
    """So that an actor reads each data set once, however many trials it runs."""
    return {}


@dataclass(frozen=True)
class TrialRunner:
    folder: StorePath
    """The sweep's scratch folder, which has the trials' jobs."""
    objective: Objective
    on_the_way: Objective
    """For the snapshots."""
    limit: int | None
    """The rows of a screening."""
    scheduled: str | None
    """With a scheduler, the sweep's digest. In another sweep, a trial that this one stopped may be the best."""
    drops_checkpoints: bool
    where: Where
    beside: int

    def __call__(self, config: Config, send: Callable[[Any], None], report: Report) -> None:
        send(Started())
        started, trial = time.monotonic(), trial_of(self.folder, config)
        job = screened(trial.job, self.limit) if self.limit else trial.job
        try:
            with RunContext(job.store, job.engine, job.resources, self.where, self.beside) as context:
                plan = Plan(job, data_of_sweep(self.folder))
                ended = _Work(self, trial, plan, context, send, report).run()
        except Exception as error:
            # It must not stop the others, and another try would end the same way.
            _log.debug("The trial %s failed", trial.name, exc_info=True)
            kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
            ended = Ended(TrialResult.failed(trial.params, without_password(kind + first_line(error))), None, [], [])
        send(replace(ended, seconds=time.monotonic() - started))
        if ended.trial.cached or not self.scheduled:
            for number, snapshot in enumerate(ended.snapshots, 1):
                report(_report(self.on_the_way, replace(snapshot, cached=ended.trial.cached), number))
        if ended.trial.status != "stopped":
            report(_report(self.objective, ended.trial))


@dataclass(frozen=True)
class _Work:
    runner: TrialRunner
    trial: Trial
    plan: Plan
    context: RunContext
    send: Callable[[Any], None]
    report: Report

    def run(self) -> Ended:
        record = record_of(self.plan, self.context)
        if self._is_usable(record):
            for step, point in json.loads((record / CURVES).read()):
                self.send(Stepped(step, point))
            return self._ended(record, cached=True)
        (record / NAME).remove()
        if self.runner.scheduled and (stopped := self._until_stopped(record / f"stopped-{self.runner.scheduled}.json")):
            return stopped
        is_new = self.context.store.make_once(
            record / NAME, "trial", lambda: self._build(record), lambda: is_finished(record)
        )
        return self._ended(record, cached=not is_new)

    def _is_usable(self, record: StorePath) -> bool:
        """One that lacks its checkpoint is trained again, unless this sweep drops checkpoints anyway."""
        if not is_finished(record) or has_rows_to_retry(record):
            return False
        if self.runner.drops_checkpoints or not self.plan.job.unlearn:
            return True
        path = read_summary(record.fetch()).main_model.path
        return is_whole(self.context.store.models / Path(path).name, self.context)

    def _build(self, record: StorePath) -> Any:
        curve: list[tuple[str, dict[str, float]]] = []
        result = run_plan(self.plan, self.context, record.path, partial(self._pass_on, curve))
        write_json(record.path / CURVES, curve)
        record.push()
        return as_json(result)

    def _pass_on(self, curve: list[tuple[str, dict[str, float]]], step: str, point: dict[str, float]) -> None:
        if is_a_trials_own(step):
            curve.append((step, point))
            self.send(Stepped(step, point))

    def _ended(self, record: StorePath, cached: bool) -> Ended:
        result: RunResult = read_summary(record.fetch())
        model, params = result.main_model, self.trial.params
        original = result.models.get("original", model).metrics
        trial = replace(
            self.runner.objective.assess(params, model.metrics, original),
            status="screened" if self.runner.limit else "ok",
            path=model.path,
            cached=cached,
            audit=result.audit,
            meaningless=model.meaningless,
        )
        snapshots = [
            replace(self.runner.on_the_way.assess(params, point.metrics, original), stopped_at=point.step)
            for point in (result.curves or [])[:-1]
        ]
        return Ended(trial, str(record), result.checkpoints, snapshots)

    def _until_stopped(self, note: StorePath) -> Ended | None:
        """Trains from snapshot to snapshot, until a report ends the trial. It returns a stop that is stored."""
        if stored := read_finished(note, FORMAT, ["ended"]):
            ended = from_json(Ended, stored["ended"])
            return replace(ended, trial=replace(ended.trial, cached=True))
        plan, context, snapshots = self.plan, self.context, []

        checkpoints, unlearned = checkpoints_of(plan, context, partial(self._pass_on, [])), plan.models["unlearned"]
        assert isinstance(unlearned, Training)
        models = {
            name: context.runner(checkpoints.get(each)) for name, each in plan.models.items() if each is not unlearned
        }
        context.store.mark(note.parent)
        for number, (step, spec) in enumerate(checkpoints.snapshots_in_turn(unlearned), 1):
            found = measure_models(plan, models | {f"step {step}": context.runner(spec)}, context).metrics
            snapshot = self.runner.on_the_way.assess(self.trial.params, found[f"step {step}"], found["original"])
            snapshots.append(replace(snapshot, path=context.located(spec).files.path, stopped_at=step))
            ended = Ended(replace(snapshots[-1], status="stopped"), None, checkpoints.records, snapshots)
            self.send(Paused(ended, note, checkpoints.progress_of(unlearned)))
            self.report(_report(self.runner.on_the_way, snapshots[-1], number))
        return None


def _report(objective: Objective, trial: TrialResult, snapshot: int | None = None) -> dict[str, Any]:
    own = {SNAPSHOT: snapshot, "step": trial.stopped_at} if snapshot else {"status": trial.status}
    return {
        SCORE: objective.score(trial),
        CACHED: trial.cached,
        **own,
        "collapsed": trial.collapsed,
        "utility_loss": trial.utility_loss,
        **({"verdict": trial.audit.verdict} if trial.audit else {}),
        **{key: measured.value for key, measured in trial.metrics.items()},
    }
