"""Runs trials on Ray Tune. Each runs Ray Train and Ray Data itself."""

import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback

from vestige.core.environment import set_defaults, take_over_process
from vestige.runtime.executor import TrialEnd
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events
from vestige.runtime.pickling import pack


class _Unreported(TrialProgressCallback):
    """Tune's own prints a line for each finished trial, even with `verbose=0`."""

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass


def run_on_tune(
    cluster: Cluster,
    trials: Sequence[Callable[[], TrialEnd]],
    at_once: int,
    scratch: Path,
    on_end: Callable[[int, TrialEnd], None],
) -> None:
    set_defaults({"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"})
    # The newer output prints its banner however quiet it is told to be.
    set_defaults({"RAY_AIR_NEW_OUTPUT": "0"})
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    sources = [str(Path(folder).absolute()) for folder in sys.path], getattr(sys.modules["__main__"], "__file__", None)
    # A trial only waits for its workers. With a CPU of its own, it could take the last one that they need.
    # On the driver's node, it sees the files that the job names.
    here = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    tuner = tune.Tuner(
        tune.with_resources(
            tune.with_parameters(_trial, work=pack(trials), sources=sources, events=cluster.events), here
        ),
        param_space={"number": tune.grid_search(range(len(trials)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=at_once, reuse_actors=True),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=str(scratch),
            verbose=0,
            callbacks=[_Unreported()],
            failure_config=tune.FailureConfig(max_failures=1),
        ),
    )
    cluster.watch(tuner.fit, lambda event: on_end(*event))


def _trial(config: dict[str, int], work: bytes, sources: tuple[list[str], str | None], events: Events) -> None:
    take_over_process()
    # A trial keys its work by the source of the user's code, so it must find the files that the driver found.
    folders, sys.modules["__main__"].__file__ = sources
    sys.path += [folder for folder in folders if folder not in sys.path]
    events.put((config["number"], pickle.loads(work)[config["number"]]()))
