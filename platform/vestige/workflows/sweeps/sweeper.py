"""A sweep on the driver: the shared steps, then the trials, then the finalists."""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from vestige.core.console import progress, say, warn
from vestige.core.errors import RunError
from vestige.job.plan import Plan, distinct_unlearnings
from vestige.job.schema import Job
from vestige.job.sweep import Sweep, Trial, first_job, screened, trial_name
from vestige.results.evidence.content import Attestation
from vestige.results.folder import JOB_FILE, TUNE, settings_digest, trial_folders
from vestige.results.headlines import invalid_lines
from vestige.results.publishing import publish
from vestige.results.schema import Invalid, RunResult, SweepResult, TrialResult
from vestige.results.summary import NAME
from vestige.results.tracking.names import names_subjects
from vestige.results.tracking.runs import TrackedRun
from vestige.results.validity import joined
from vestige.runtime.context import RunContext
from vestige.runtime.trials import Config, SearchSpace, Stopped
from vestige.store.paths import StorePath
from vestige.workflows.experiment import run_plan, without_secrets, write_job
from vestige.workflows.sweeps.keeping import Keeper
from vestige.workflows.sweeps.launching import Launcher
from vestige.workflows.sweeps.proposals import Proposals
from vestige.workflows.sweeps.ranking import UNUSABLE, Objective
from vestige.workflows.sweeps.records import copy_record, is_finished, record_of
from vestige.workflows.sweeps.trials import Ended, Paused, Started, Stepped, TrialRunner

_TRIALS_BETWEEN_DROPS = 8


class Sweeper:
    def __init__(
        self,
        sweep: Sweep,
        plans: list[Plan],
        context: RunContext,
        run: TrackedRun,
        folder: Path,
        attest: Callable[[Plan, RunResult], Attestation | None],
    ) -> None:
        self._job, self._sweep, self._settings = first_job(sweep), sweep, sweep.settings
        self._plans, self._context, self._run, self._folder, self._attest = plans, context, run, folder, attest
        self._proposals, self._keeper = Proposals(sweep, context.scratch), Keeper(context, run)
        self._referenced: set[str] = set()
        self._results: dict[int, TrialResult] = {}
        self._invalid: dict[int, Invalid] = {}

    def run(self) -> RunResult:
        self._try_trials()
        for earlier in [*trial_folders(self._folder), *self._folder.glob(TUNE)]:
            shutil.rmtree(earlier)
        for name in (JOB_FILE, NAME):
            (self._folder / name).unlink(missing_ok=True)
        shared, settings = self._run_shared(), self._settings
        self._objective = Objective.of(self._job, settings, shared.main_model.metrics)
        self._on_the_way = Objective.of_snapshots(self._job, settings, shared.main_model.metrics)
        self._run_trials(self._proposals.space(self._job.seed))
        if settings.screen:
            ranked = [n for n in self._ranked()[: settings.screen.finalists] if self._results[n].status == "screened"]
            if finalists := [n for n in ranked if self._objective.excess(self._results[n]) < UNUSABLE]:
                self._run_trials([self._proposals.configs[number] for number in finalists], finalists)
        if settings.keep:
            self._keeper.drop_all_but(self._ranked()[: settings.keep], at_the_end=True)
        trials = [replace(each, path=self._keeper.if_kept(each.path)) for _, each in sorted(self._results.items())]
        if not any(trial.results for trial in trials):
            raise RunError(f"No trial ran to its end. The first error: {next(t.error for t in trials if t.error)}")
        write_job(self._sweep.as_given(), self._folder)
        first = self._ranked()[0]
        best = first if trials[first].status == "ok" and not self._objective.excess(trials[first]) else None
        if best is not None:
            self._run.tag({"best": True}, trials[best].run_id)
        sweep = SweepResult(**asdict(self._objective), best=best)
        invalid = joined(dict(sorted(self._invalid.items())), "Trial")
        return replace(shared, steps=tuple(self._context.steps), trials=trials, sweep=sweep, invalid=invalid)

    def _try_trials(self) -> None:
        """So that a setting which no trial could train with stops the sweep now, not after the shared steps."""
        screen = self._settings.screen
        plans = [self._plan(screened(plan.job, screen.limit)) for plan in self._plans] if screen else self._plans
        for training in distinct_unlearnings(
            [plan for plan in plans if not is_finished(record_of(plan, self._context))]
        ):
            from vestige.runtime.admission import require_memory
            from vestige.training.preflight import prepare

            prepared = prepare(training, self._context.model(training.root), self._job.resources.strategy, skim=True)
            require_memory(training, prepared, self._context, in_a_trial=True)

    def _run_shared(self) -> RunResult:
        """All of each trial's job but its unlearning. The first one's results are the sweep's own."""
        results: list[RunResult] = []
        # What a search will propose is not known yet, so its trials do any further shared steps themselves.
        for trial in self._sweep.trials[: 1 if self._settings.budget else None]:
            if run := self._open_reference(trial):
                with run:
                    job = _shared_part(trial.job)
                    folder = self._context.scratch.path / "shared" if results else self._folder
                    results.append(run_plan(self._plan(job), self._context, folder, run.log_point))
                    self._log_references(run, job, results[-1])
        # Now, while the user can still spare the trials.
        for line in dict.fromkeys(line for result in results for line in invalid_lines(result)):
            warn(line)
        return results[0]

    def _open_reference(self, trial: Trial) -> TrackedRun | None:
        """The run of the model that the trial starts from. None if an earlier trial had the same."""
        job = _shared_part(trial.job)
        if (key := settings_digest(job.resolved())) in self._referenced:
            return None
        self._referenced.add(key)
        params = {name: value for name, value in trial.params.items() if not name.startswith("unlearn")}
        label = self._label(params, len(self._referenced)) if params else ""
        name = _first_of(self._plan(job).models)
        return self._run.child(f"{name} {label}".strip(), params | without_secrets(job.resolved()), label)

    def _log_references(self, run: TrackedRun, job: Job, result: RunResult) -> None:
        names = [name for name in result.models if name != "unlearned" or job.unlearned]
        main = _first_of(names)
        run.log_model(job, result, main)
        for name in (name for name in names if name != main):
            with self._run.child(f"{name} {run.label}".strip(), without_secrets(job.resolved()), run.label) as other:
                other.log_model(job, result, name)

    def _run_trials(self, space: Sequence[Config] | SearchSpace, finalists: Sequence[int] = ()) -> None:
        total = space.budget if isinstance(space, SearchSpace) else len(space)
        numbers: dict[str, int] = {}
        runs: dict[int, TrackedRun] = {}
        paused: dict[int, Paused] = {}
        ended: set[int] = set()

        def on_event(trial_id: str, config: Config, event: Started | Stepped | Paused | Stopped | Ended) -> None:
            if trial_id not in numbers:
                # A search may propose the same settings twice.
                candidates = finalists or range(len(self._proposals.configs))
                number = next(n for n in candidates if n not in runs and self._proposals.configs[n] == config)
                numbers[trial_id], runs[number] = number, self._open_trial(number, bool(finalists))
            number = numbers[trial_id]
            if isinstance(event, Stepped):
                runs[number].log_point(event.step, event.point)
            elif isinstance(event, Paused):
                paused[number] = event
            elif isinstance(event, Ended | Stopped) and number not in ended:
                ended.add(number)
                self._collect(
                    number, event if isinstance(event, Ended) else paused[number].stop(), runs[number], bool(finalists)
                )
                show(len(ended))
                if self._settings.keep and not finalists and len(ended) % _TRIALS_BETWEEN_DROPS == 0:
                    most = max(self._settings.keep, self._settings.screen.finalists if self._settings.screen else 0)
                    self._keeper.drop_all_but(self._ranked()[:most])

        with progress("finalists" if finalists else "sweep", total, "trials") as show:
            runner, name = self._runner(bool(finalists)), f"{TUNE}/finalists" if finalists else TUNE
            Launcher(self._context, self._plans, self._settings.concurrency).run(
                runner, space, on_event, self._folder, name
            )
        for number in (number for number in finalists or range(total) if number not in ended):
            failed = TrialResult.failed(self._proposals.trials[number].params, "its process died or hung each time")
            self._collect(
                number, Ended(failed, None, [], []), runs.get(number) or self._open_trial(number, False), False
            )

    def _runner(self, is_final: bool) -> TrialRunner:
        settings = self._settings
        return TrialRunner(
            folder=self._context.scratch,
            objective=self._objective,
            on_the_way=self._on_the_way,
            limit=settings.screen.limit if settings.screen and not is_final else None,
            scheduled=settings_digest(self._sweep.as_given()) if settings.scheduler and not is_final else None,
            drops_checkpoints=bool(settings.keep),
            where="local",
            beside=0,
        )

    def _open_trial(self, number: int, is_final: bool) -> TrackedRun:
        trial = self._proposals.trials[number]
        label = self._label(trial.params, number + 1)
        settings = trial.params | without_secrets(self._job_of(trial, is_final).resolved())
        return self._run.child(f"{label} in full" if is_final else label, settings, label, shares_models=True)

    def _collect(self, number: int, ended: Ended, run: TrackedRun, is_final: bool) -> None:
        trial, found = self._proposals.trials[number], replace(ended.trial, run_id=run.id)
        self._keeper.note(number, ended.checkpoints, found.path)
        run.tag({"status": found.status, "collapsed": found.collapsed})
        if found.error:
            warn(f"Trial {number + 1} ({trial.name}) failed: {found.error}")
            run.tag({"error": found.error} if run.connection.sends_text else {})
            run.end("FAILED")
        elif ended.record is None:
            say(f"Trial {number + 1} ({trial.name}): stopped at step {found.stopped_at}")
            for snapshot in ended.snapshots:
                run.log_snapshot(snapshot.stopped_at or 0, snapshot.metrics)
            run.end("KILLED")
        else:
            how = "already in the store" if found.cached else f"done in {ended.seconds:.0f} s"
            say(f"Trial {number + 1} ({trial.name}): {how}")
            result = copy_record(StorePath(ended.record), self._folder / "trials" / f"{number + 1:03}")
            self._note_steps(number, result, found.cached)
            if reference := self._open_reference(trial):
                with reference:
                    self._log_references(reference, _shared_part(trial.job), result)
            job = self._job_of(trial, is_final)
            attestation = self._attest(self._plan(job), result) if job.audit else None
            result = publish(result, job, run, attestation, is_trial=True)
            self._invalid[number + 1] = result.invalid or {}
            found = replace(found, results=result.path, audit=result.audit)
        self._results[number] = found

    def _note_steps(self, number: int, result: RunResult, was_stored: bool) -> None:
        """The trial's own, as this submission met them."""
        for step in (step for step in result.steps if "unlearn" in step.name):
            met = replace(step, cached=True, seconds=0, work_seconds=0, rows_reused=step.rows) if was_stored else step
            self._context.steps.append(replace(met, name=f"trial {number + 1}/{step.name}"))

    def _label(self, params: dict[str, Any], number: int) -> str:
        is_private = names_subjects(params) and not self._run.connection.sends_text
        return f"trial {number}" if is_private else trial_name(params)

    def _job_of(self, trial: Trial, is_final: bool) -> Job:
        screen = self._settings.screen
        return screened(trial.job, screen.limit) if screen and not is_final else trial.job

    def _plan(self, job: Job) -> Plan:
        return Plan(job, self._plans[0].loaded)

    def _ranked(self) -> list[int]:
        numbers = sorted(self._results)
        return [numbers[place] for place in self._objective.ranked([self._results[number] for number in numbers])]


def _first_of(models: Collection[str]) -> str:
    return next(name for name in ("original", "unlearned", *models) if name in models)


def _shared_part(job: Job) -> Job:
    return replace(job, unlearn=None, unlearned=None if job.model else job.unlearned)
