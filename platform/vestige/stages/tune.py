"""Runs trials on Ray Tune. Each runs Ray Train and Ray Data itself."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback

from vestige.console import progress
from vestige.environment import set_defaults, take_over_process
from vestige.job.schema import Job
from vestige.places import Place
from vestige.stages.cluster import Cluster, send_by_value
from vestige.stages.events import Events
from vestige.sweeps.trials import is_finished, parts_of, try_trial

OnEnd = Callable[[Place, str | None, float], None]
"""Gets a trial's record, its error if it failed, and its seconds."""


class _Unreported(TrialProgressCallback):
    """Tune's own prints a line for each finished trial, even with `verbose=0`."""

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass


def run_on_tune(cluster: Cluster, jobs: Mapping[Place, Job], at_once: int, scratch: Path, on_end: OnEnd) -> None:
    set_defaults({"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"})
    # The newer output prints its banner however quiet it is told to be.
    set_defaults({"RAY_AIR_NEW_OUTPUT": "0"})
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    send_by_value(*{type(part) for job in jobs.values() for part in parts_of(job)})
    work = ray.cloudpickle.dumps(list(jobs.items()))
    # A trial only waits for its workers. With a CPU of its own, it could take the last one that they need.
    # On the driver's node, it sees the files that the job names.
    here = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    tuner = tune.Tuner(
        tune.with_resources(tune.with_parameters(_trial, work=work, at_once=at_once, events=cluster.events), here),
        param_space={"number": tune.grid_search(range(len(jobs)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=at_once, reuse_actors=True),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=str(scratch),
            verbose=0,
            callbacks=[_Unreported()],
            failure_config=tune.FailureConfig(max_failures=1),
        ),
    )
    records, ended = list(jobs), set()
    with progress(f"sweep ({at_once} at once)", len(jobs), "trials") as show:

        def on_event(event: tuple[int, str | None, float]) -> None:
            number, error, seconds = event
            ended.add(number)
            on_end(records[number], error, seconds)
            show(len(ended))

        cluster.watch(tuner.fit, on_event)
    for number in sorted(set(range(len(jobs))) - ended):
        on_end(records[number], None if is_finished(records[number]) else "its process died twice", 0.0)


def _trial(config: dict[str, int], work: bytes, at_once: int, events: Events) -> None:
    take_over_process()
    record, job = ray.cloudpickle.loads(work)[config["number"]]
    events.put((config["number"], *try_trial(job, record, at_once)))
