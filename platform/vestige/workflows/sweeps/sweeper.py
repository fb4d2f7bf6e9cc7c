"""A sweep on the driver: the shared steps, then the trials, then the finalists."""

import shutil
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from vestige.core.console import progress, say, warn
from vestige.core.errors import RunError
from vestige.job.plan import Plan, distinct_unlearnings
from vestige.job.schema import Job
from vestige.job.sweep import Sweep, Trial, first_job, screened
from vestige.models.files import MANIFEST
from vestige.results.across_methods import across_methods
from vestige.results.folder import JOB_FILE, trial_folders
from vestige.results.report.page import write_report
from vestige.results.summary import NAME, main_model, read_summary, write_summary
from vestige.results.tracking import Tracker
from vestige.runtime.checkpoints import is_whole
from vestige.runtime.context import RunContext, StepReport
from vestige.runtime.executor import TrialEnd
from vestige.store.paths import StorePath
from vestige.workflows.attesting import attest
from vestige.workflows.experiment import run_plan, settings_digest, without_secrets, write_job
from vestige.workflows.sweeps.ranking import Objective, has_collapsed
from vestige.workflows.sweeps.search import search
from vestige.workflows.sweeps.trials import (
    copy_record,
    has_rows_to_retry,
    is_finished,
    record_of,
    try_trial,
)
from vestige.workflows.upkeep.inventory import remove

_BATCH = 8

Entry = dict[str, Any]
"""A trial, as summary.json lists it."""


class Sweeper:
    def __init__(self, sweep: Sweep, plans: list[Plan], context: RunContext, tracker: Tracker, folder: Path) -> None:
        self._job, self._sweep, self._settings = first_job(sweep), sweep, sweep.settings
        self._plans, self._context, self._tracker, self._folder = plans, context, tracker, folder
        self._shared: dict[str, dict[str, Any]] = {}
        self._trials: list[Trial] = []
        self._entries: list[Entry] = []
        self._finished: dict[int, tuple[Job, dict[str, Any], list[Any]]] = {}
        self._tracked: set[int] = set()
        self._started = datetime.now(UTC)

    def run(self) -> dict[str, Any]:
        self._try_trials()
        for earlier in trial_folders(self._folder):
            shutil.rmtree(earlier)
        # Without its summary, an earlier release's job file would not be known for ours.
        for name in (JOB_FILE, NAME):
            (self._folder / name).unlink(missing_ok=True)
        first = self._run_shared(self._sweep.trials[0])
        self._objective = Objective.of(self._job, self._settings, first["models"][main_model(first)]["metrics"])
        if self._settings.budget:
            search(self._sweep, self._job.seed, self._objective, self._run_new)
        else:
            self._run_new(self._sweep.trials)
        if screen := self._settings.screen:
            finalists = [n for n in self._ranked()[: screen.finalists] if self._objective.excess(self._entries[n]) < 2]
            self._run(finalists, in_full=True)
            if self._settings.keep:
                self._drop_checkpoints(self._settings.keep)
        for number in range(len(self._entries)):
            self._track(number)
        if all(entry["status"] == "failed" for entry in self._entries):
            raise RunError(f"Every trial failed. The first: {self._entries[0]['error']}")
        write_job(self._sweep.as_given(), self._folder)
        best = next((n for n in self._ranked() if self._entries[n]["status"] == "ok"), None)
        is_eligible = best is not None and not self._objective.excess(self._entries[best])
        parts = across_methods(self._job, first | {"trials": self._entries})
        return first | {
            "steps": [asdict(step) for step in self._context.steps],
            "trials": self._entries,
            "sweep": asdict(self._objective)
            | {"best": best if is_eligible else None}
            | ({"across_methods": parts} if parts else {}),
        }

    def _try_trials(self) -> None:
        """So that a setting which no trial could train with stops the sweep now, not after the shared steps."""
        for training in distinct_unlearnings([plan for plan in self._plans if not is_finished(self._record(plan.job))]):
            from vestige.training.preflight import prepare

            prepare(training, self._context.model(training.root), self._job.resources.strategy, skim=True)

    def _run_shared(self, trial: Trial) -> dict[str, Any]:
        """All of the trial's job but its unlearning. The first one's samples are the sweep's own."""
        job = replace(trial.job, unlearn=None, unlearned=None if trial.job.model else trial.job.unlearned)
        key = settings_digest(job.resolved())
        if key not in self._shared:
            folder = self._context.scratch.path / "shared" if self._shared else self._folder
            plan = Plan(job, self._plans[0].loaded)
            self._shared[key] = run_plan(plan, self._context, folder, self._tracker.log_point)
            own = {name: value for name, value in trial.params.items() if not name.startswith("unlearn")}
            self._tracker.log_references(self._shared[key], without_secrets(job.resolved()), replace(trial, params=own))
        return self._shared[key]

    def _run_new(self, trials: list[Trial]) -> list[Entry]:
        numbers = list(range(len(self._trials), len(self._trials) + len(trials)))
        self._trials += trials
        self._entries += [_failed(trial, "it has not run") for trial in trials]
        for trial in trials:
            self._run_shared(trial)
        keep, screen = self._settings.keep, self._settings.screen
        # In batches, so that checkpoints which will be dropped never fill the disk.
        size = max(_BATCH, 2 * (self._settings.concurrency or 0)) if keep else len(numbers)
        for start in range(0, len(numbers), size):
            self._run(numbers[start : start + size], in_full=not screen)
            if keep:
                self._drop_checkpoints(max(keep, screen.finalists if screen else 0))
        return [self._entries[number] for number in numbers]

    def _run(self, numbers: list[int], in_full: bool) -> None:
        jobs = {number: self._job_of(self._trials[number].job, in_full) for number in numbers}
        records = {number: self._record(job, in_full=True) for number, job in jobs.items()}
        waiting: dict[StorePath, list[int]] = {}
        for number, record in records.items():
            if is_finished(record) and not (self._lacks_its_checkpoint(record) or has_rows_to_retry(record)):
                self._collect(number, jobs[number], record, in_full, seconds=None)
            else:
                (record / NAME).remove()
                waiting.setdefault(record, []).append(number)
        if waiting:
            self._run_missing(waiting, jobs, in_full)

    def _run_missing(self, waiting: dict[StorePath, list[int]], jobs: dict[int, Job], in_full: bool) -> None:
        """`waiting` has the numbers of the trials that each record stands for."""
        context, resources = self._context, self._context.resources
        room = context.capacity.room_for(resources.gpus_per_replica)
        fits = max(1, room * resources.gpus_per_replica // resources.widest)
        at_once = min(fits, self._settings.concurrency or fits, len(waiting))
        records, unended = list(waiting), set(range(len(waiting)))
        trials = [partial(try_trial, jobs[waiting[each][0]], each, at_once, context.is_local) for each in records]
        with progress(f"sweep ({at_once} at once)", len(records), "trials") as show:

            def on_end(place: int, end: TrialEnd) -> None:
                unended.discard(place)
                error, seconds = end
                for number in waiting[records[place]]:
                    if error:
                        self._entries[number] = _failed(self._trials[number], error)
                        warn(f"Trial {number + 1} ({self._trials[number].name}) failed: {error}")
                    else:
                        self._collect(number, jobs[number], records[place], in_full, seconds)
                show(len(records) - len(unended))

            context.executor.run_trials(trials, at_once, on_end)
            for place in sorted(unended):
                on_end(place, (None if is_finished(records[place]) else "its process died twice", 0.0))

    def _job_of(self, job: Job, in_full: bool) -> Job:
        return job if in_full or not self._settings.screen else screened(job, self._settings.screen.limit)

    def _record(self, job: Job, in_full: bool = False) -> StorePath:
        return record_of(Plan(self._job_of(job, in_full), self._plans[0].loaded), self._context)

    def _lacks_its_checkpoint(self, record: StorePath) -> bool:
        """Then it is trained again, unless this sweep drops checkpoints anyway."""
        checkpoint = self._checkpoint(read_summary(record.fetch())["models"].get("unlearned", {}).get("path"))
        return not self._settings.keep and checkpoint is not None and not is_whole(checkpoint, self._context)

    def _checkpoint(self, path: str | None) -> StorePath | None:
        """Its place, if a trial trained it."""
        is_trained = path and Path(path).parent.name == self._context.store.models.name
        return self._context.store.models / Path(path or "").name if is_trained else None

    def _collect(self, number: int, job: Job, record: StorePath, in_full: bool, seconds: float | None) -> None:
        trial, folder = self._trials[number], self._folder / "trials" / f"{number + 1:03}"
        summary, curve = copy_record(record, folder)
        models = summary["models"]
        model = models[main_model(summary)]
        metrics, original = model["metrics"], models.get("original", model)["metrics"]
        checkpoint = self._checkpoint(model["path"]) if job.unlearn else None
        is_gone = checkpoint is not None and not (checkpoint / MANIFEST).exists()
        self._entries[number] = {
            "params": trial.params,
            "status": "ok" if in_full else "screened",
            "path": None if is_gone else model["path"],
            "results": str(folder),
            "run_id": None,
            "cached": seconds is None,
            "collapsed": has_collapsed(metrics, original),
            "utility_loss": self._objective.utility_loss(metrics, original),
            "metrics": metrics,
            "audit": summary.get("audit"),
        }
        self._finished[number] = job, summary, curve
        self._report_steps(number, summary["steps"], was_stored=seconds is None)
        how = "already in the store" if seconds is None else f"done in {seconds:.0f} s"
        say(f"Trial {number + 1} ({trial.name}): {how}")
        if in_full:
            self._track(number)

    def _report_steps(self, number: int, steps: list[dict[str, Any]], was_stored: bool) -> None:
        """The trial's own, as this submission met them."""
        for step in (StepReport(**step) for step in steps if "unlearn" in step["name"]):
            met = replace(step, cached=True, seconds=0, work_seconds=0, rows_reused=step.rows) if was_stored else step
            self._context.steps.append(replace(met, name=f"trial {number + 1}/{step.name}"))

    def _track(self, number: int) -> None:
        """Each trial is logged once, as soon as its result is final."""
        entry, trial = self._entries[number], self._trials[number]
        if number in self._tracked:
            return
        self._tracked.add(number)
        if entry["status"] == "failed":
            entry["run_id"] = self._tracker.log_failure(trial, entry["error"])
            return
        job, summary, curve = self._finished.pop(number)
        folder = Path(entry["results"])
        write_report(job, summary, folder)
        if job.audit:
            privacy = attest(Plan(job, self._plans[0].loaded), summary, self._context, self._started)
            if job.request is not None:
                entry["audit"] = summary["audit"] = privacy.masked(summary["audit"])
        entry["run_id"] = self._tracker.log_trial(trial, without_secrets(job.resolved()), entry, summary, curve)
        write_summary(folder, summary | {"mlflow": self._tracker.describe() | {"run_id": entry["run_id"]}})

    def _drop_checkpoints(self, keep: int) -> None:
        """Only between batches of trials, when none of this sweep's is in use."""
        needed = {self._entries[number]["path"] for number in self._ranked()[:keep]}
        for entry, trial in zip(self._entries, self._trials, strict=True):
            if entry["path"] not in needed and trial.job.unlearn and (place := self._checkpoint(entry["path"])):
                if not self._context.is_claimed_by_another(place):
                    remove(self._context.store, place)
                entry["path"] = None

    def _ranked(self) -> list[int]:
        """Trials that were evaluated in full come before those that were only screened."""
        return sorted(self._objective.ranked(self._entries), key=lambda n: self._entries[n]["status"] != "ok")


def _failed(trial: Trial, error: str) -> Entry:
    return {
        "params": trial.params,
        "status": "failed",
        "error": error,
        **dict.fromkeys(["path", "results", "run_id", "utility_loss", "audit"]),
        "cached": False,
        "collapsed": False,
        "metrics": {},
    }
