"""Where a sweep's trials run: in turn in the driver, in Tune's actors, or on workers that those actors start."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vestige.core.files import atomically, make_folder
from vestige.core.identity import users_modules
from vestige.job.plan import Plan
from vestige.results.folder import TUNE, TUNE_FILES
from vestige.runtime.context import RunContext
from vestige.runtime.local import run_in_turn
from vestige.runtime.on_ray.nodes import unseen_by_nodes
from vestige.runtime.trials import Config, OnEvent, SearchSpace
from vestige.store.paths import StorePath
from vestige.workflows.sweeps.records import paths_named
from vestige.workflows.sweeps.trials import TrialRunner, data_of_sweep


@dataclass(frozen=True)
class Launcher:
    context: RunContext
    plans: Sequence[Plan]
    concurrency: int | None

    def run(
        self, runner: TrialRunner, space: Sequence[Config] | SearchSpace, on_event: OnEvent, results: Path, name: str
    ) -> None:
        """Tune's experiment is left in the folder `results`, under `name`."""
        context = self.context
        if context.where == "local":
            data_of_sweep(context.scratch).update(self.plans[0].loaded)
            run_in_turn(runner, space, on_event)
            data_of_sweep.cache_clear()
            return
        from vestige.runtime.on_ray.tune import Experiment, run_on_tune

        resources, capacity = context.resources, context.cluster.capacity
        # This checks that the cluster can hold a trial, and that every node sees the store.
        context.capacity  # noqa: B018
        fits = max(1, capacity.room_for(resources.gpus_per_replica) * resources.gpus_per_replica // resources.widest)
        waiting = min(space.wave, space.budget) if isinstance(space, SearchSpace) else len(space)
        at_once = min(fits, self.concurrency or fits, waiting)
        is_in_actor = resources.widest == 1 and not (capacity.is_spread and unseen_by_nodes(self._files()))
        runner = replace(runner, where="local" if is_in_actor else "ray", beside=at_once)
        share = capacity.share(at_once) if is_in_actor else None
        experiment = Experiment(runner, space, context.scratch.path / name, at_once, share, bool(runner.scheduled))
        run_on_tune(context.cluster, experiment, on_event)
        # Tune's own folder also has pickles of the job, and is open to other users.
        make_folder(results / TUNE, "the folder of Tune's experiment")
        for file in experiment.folder.rglob("*"):
            inner = file.relative_to(context.scratch.path / TUNE)
            if re.fullmatch(TUNE_FILES, inner.as_posix()):
                with atomically(results / TUNE / inner, private=True) as draft:
                    shutil.copyfile(file, draft)

    def _files(self) -> list[StorePath]:
        """One of each file or folder that a trial reads outside the store."""
        paths = set()
        for job in (plan.job for plan in self.plans):
            paths |= {*paths_named(job.resolved(), skipped=("store",))}
            paths |= {Path(module.__file__ or "") for kind in job.classes for module in users_modules(kind)}
        firsts = (next((each for each in path.rglob("*") if each.is_file()), path) for path in paths)
        return list(map(StorePath.of, firsts))
