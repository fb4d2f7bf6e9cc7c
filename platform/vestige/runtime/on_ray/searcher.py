"""Tune's searcher for Optuna. It needs no running Ray."""

import warnings
from typing import Any

from vestige.runtime.trials import SCORE, SearchSpace


def optuna_search(space: SearchSpace) -> Any:
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(
            seed=space.seed % 2**32, n_startup_trials=space.random_trials, constant_liar=True
        )
        return OptunaSearch(space.propose, SCORE, "min", sampler=sampler)
