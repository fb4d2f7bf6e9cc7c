"""Runs trials on Ray Tune."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter

from vestige.core.environment import set_defaults, silence_dependencies
from vestige.core.errors import InputError
from vestige.runtime.capacity import Share
from vestige.runtime.on_ray.cluster import Cluster
from vestige.runtime.on_ray.events import Events
from vestige.runtime.on_ray.quiet import quieten
from vestige.runtime.on_ray.searcher import optuna_search
from vestige.runtime.pickling import pack
from vestige.runtime.trials import CACHED, SCORE, SNAPSHOT, Config, OnEvent, SearchSpace, Stopped, Trainable

_RESTARTS = 3
_MOST_SNAPSHOTS = 2**20
_TUNE_DEFAULTS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The newer output prints its banner however quiet it is told to be.
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class Experiment:
    trainable: Trainable
    space: Sequence[Config] | SearchSpace
    folder: Path
    at_once: int
    share: Share | None
    """What each trial's actor holds. None if the trial only waits for workers of Ray Train and Ray Data."""
    with_asha: bool


def run_on_tune(cluster: Cluster, experiment: Experiment, on_event: OnEvent) -> None:
    set_defaults(_TUNE_DEFAULTS)
    quieten("ray.tune")
    share, space = experiment.share, experiment.space
    if share:
        needs = {"CPU": share.cpus, "GPU": share.gpus}
    else:
        # With a CPU of its own, it could take the last one that its workers need. Here it sees the job's files.
        needs = {f"node:{ray.util.get_node_ip_address()}": 0.99 / experiment.at_once}
    if isinstance(space, SearchSpace):
        searcher = ConcurrencyLimiter(optuna_search(space), space.wave, batch=True)
        param_space, trials = {}, space.budget
    else:
        searcher = BasicVariantGenerator(list(map(dict, space)), max_concurrent=experiment.at_once)
        param_space = {key: tune.choice(list(dict.fromkeys(config[key] for config in space))) for key in space[0]}
        trials = len(space)
    sources = [str(Path(folder).absolute()) for folder in sys.path], getattr(sys.modules["__main__"], "__file__", None)
    function = tune.with_parameters(
        trial, work=pack(experiment.trainable), share=share, sources=sources, events=cluster.events
    )
    tuner = tune.Tuner(
        tune.with_resources(function, tune.PlacementGroupFactory([needs])),
        param_space=param_space,
        tune_config=tune.TuneConfig(
            metric=SCORE,
            mode="min",
            search_alg=searcher,
            scheduler=_Asha(cluster.events) if experiment.with_asha else None,
            num_samples=trials,
            reuse_actors=True,
            trial_dirname_creator=lambda each: f"trial_{each.trial_id}",
        ),
        run_config=tune.RunConfig(
            name=experiment.folder.name,
            storage_path=str(experiment.folder.parent),
            verbose=0,
            callbacks=[JsonLoggerCallback(), CSVLoggerCallback(), _Unprinted()],
            failure_config=tune.FailureConfig(max_failures=_RESTARTS),
        ),
    )
    try:
        results = cluster.watch(tuner.fit, lambda event: on_event(*event))
    except tune.TuneError as error:
        # A search can propose settings that do not go together.
        raise next((each for each in _causes(error) if isinstance(each, InputError)), error) from None
    cluster.has_failed |= bool(results.errors)


def trial(
    config: Config, work: bytes, share: Share | None, sources: tuple[list[str], str | None], events: Events
) -> None:
    silence_dependencies()
    # A stopped trial must have time to tidy up, and its actor can then be used again.
    set_defaults({"TUNE_FUNCTION_THREAD_TIMEOUT_S": "600"})
    # A trial keys its work by the source of the user's code, so it must find the files that the driver found.
    folders, sys.modules["__main__"].__file__ = sources
    sys.path += [folder for folder in folders if folder not in sys.path]
    if share:
        import torch

        torch.set_num_threads(share.threads)
    trial_id = tune.get_context().get_trial_id()
    pickle.loads(work)(config, lambda event: events.put((trial_id, config, event)), tune.report)


class _Asha(ASHAScheduler):
    def __init__(self, events: Events) -> None:
        super().__init__(SNAPSHOT, max_t=_MOST_SNAPSHOTS, reduction_factor=2)
        self._events = events

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        """A stored trial sets the bar for the others, and keeps the outcome that it had."""
        decision = super().on_trial_result(tune_controller, trial, result)
        if result[CACHED] or decision != self.STOP:
            return self.CONTINUE
        self._events.put((trial.trial_id, trial.config, Stopped()))
        return decision


class _Unprinted(TrialProgressCallback):
    """Tune's own prints each result, even with `verbose=0`."""

    def log_result(self, *_: Any, **__: Any) -> None:
        pass

    on_trial_complete = log_result


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__ or error.__context__)] if error else []
