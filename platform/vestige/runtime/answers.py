"""Gets outcomes for probes: from the store where it has them, and from the executor for the rest."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from vestige.core.console import progress, warn
from vestige.inference.episodes import Outcome, Probe
from vestige.inference.rollouts import Rollouts
from vestige.inference.runners import Runner
from vestige.runtime.chunks import Backlog, Done
from vestige.runtime.context import RunContext, StepReport
from vestige.store.owners import Owners, Pair
from vestige.store.paths import StorePath

Ask = tuple[Runner, Probe]
_OWNERS_AT_ONCE = 2**16


@dataclass
class _Tally:
    rows: int = 0
    reused: int = 0
    seconds: float = 0.0
    work_seconds: float = 0.0


@dataclass
class Answers:
    """`request` all that a stage needs, `run` it, and then `get` any outcome."""

    context: RunContext
    _stored: dict[str, Rollouts] = field(default_factory=dict)
    _backlogs: dict[str, tuple[str, Backlog]] = field(default_factory=dict)
    _tallies: dict[str, _Tally] = field(default_factory=dict)

    def request(
        self, step: str, rows: Iterable[tuple[Sequence[Ask], Sequence[str]]], with_cut_off: bool = False
    ) -> None:
        """Each row is what it asks, and the subjects whose data that holds.

        With `with_cut_off`, a stored answer serves only if it says whether it reached its token limit.
        """
        started = time.monotonic()
        tally, owners = self._tallies.setdefault(step, _Tally()), Owners(self.context.store)
        reused: set[Pair] = set()
        for asks, subjects in rows:
            missing = [
                (runner, probe) for runner, probe in asks if not self._rollouts(runner).has(probe.key, with_cut_off)
            ]
            tally.rows += 1
            tally.reused += not missing
            added = {probe.key for runner, probe in missing if self._backlog(step, runner).add(probe, subjects)}
            reused.update((probe.key, subject) for _, probe in asks if probe.key not in added for subject in subjects)
            if len(reused) >= _OWNERS_AT_ONCE:
                owners.note_probes(reused)
                reused = set()
        owners.note_probes(reused)
        tally.seconds += time.monotonic() - started

    def run(self) -> None:
        backlogs, self._backlogs = list(self._backlogs.values()), {}
        # A process can swap one torch model for the next, but vLLM has served stale weights after a swap.
        stages = [[entry] for entry in backlogs if entry[1].runner.backend == "vllm"]
        stages.append([entry for entry in backlogs if entry[1].runner.backend not in ("vllm", "openai")])
        stages.append([entry for entry in backlogs if entry[1].runner.backend == "openai"])
        for stage in filter(None, stages):
            self._run_stage(stage)
        for _, backlog in backlogs:
            self._rollouts(backlog.runner).refresh()
        self.context.steps += [
            StepReport(step, tally.rows == tally.reused, tally.seconds, tally.work_seconds, tally.rows, tally.reused)
            for step, tally in self._tallies.items()
            if tally.rows
        ]
        self._tallies = {}

    def get(self, runner: Runner, probe: Probe) -> Outcome:
        return self._rollouts(runner)[probe.key]

    def _backlog(self, step: str, runner: Runner) -> Backlog:
        if runner.key not in self._backlogs:
            output = self.context.store.rollouts / runner.key
            self.context.store.mark(output)
            self._backlogs[runner.key] = step, Backlog(runner, output, self.context.scratch)
        return self._backlogs[runner.key][1]

    def _rollouts(self, runner: Runner) -> Rollouts:
        if runner.key not in self._stored:
            self._stored[runner.key] = Rollouts(self.context.store.rollouts / runner.key)
            for path in self._stored[runner.key].damaged:
                warn(f"{path} is damaged. Its rows are computed again, and you can delete it.")
        return self._stored[runner.key]

    def _run_stage(self, stage: list[tuple[str, Backlog]]) -> None:
        started = time.monotonic()
        total = sum(len(backlog) for _, backlog in stage)
        share = self.context.rollout_share(total, [backlog.runner for _, backlog in stage])
        steps = {chunk: step for step, backlog in stage for chunk in backlog.chunks(share.workers)}
        latest: dict[StorePath, Done] = {}
        backends = ", ".join(dict.fromkeys(backlog.runner.backend for _, backlog in stage))
        with progress(f"{', '.join(dict.fromkeys(steps.values()))} ({backends})", total, "episodes") as show:

            def on_done(done: Done) -> None:
                latest[done.chunk] = done
                show(sum(each.probes for each in latest.values()))

            self.context.executor.roll_out(list(steps), share, self.context.engine.batch_size, on_done)
        worked = dict.fromkeys(steps.values(), 0.0)
        for chunk, step in steps.items():
            worked[step] += latest[chunk.probes].seconds
            chunk.probes.remove()
        for step, seconds in worked.items():
            self._tallies[step].work_seconds += seconds / share.workers
            self._tallies[step].seconds += (time.monotonic() - started) * seconds / (sum(worked.values()) or 1)
