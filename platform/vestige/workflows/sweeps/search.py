"""A budgeted search with Optuna. It is seeded and goes in waves, so a rerun proposes the same trials and finds them."""

import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from vestige.job.sweep import Range, Sweep, Trial
from vestige.job.text import wrap
from vestige.workflows.sweeps.ranking import Objective

WAVE = 4


def search(sweep: Sweep, seed: int, objective: Objective, run: Callable[[list[Trial]], list[Any]]) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    budget, wave = sweep.settings.budget or 0, sweep.settings.concurrency or WAVE
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32,
            n_startup_trials=max(WAVE, 2 * len(sweep.space)),
            constant_liar=True,
            constraints_func=lambda trial: [trial.user_attrs.get("excess", 0.0)],
        )
    study = optuna.create_study(sampler=sampler)
    for done in range(0, budget, wave):
        asked = [study.ask() for _ in range(min(wave, budget - done))]
        for proposal, entry in zip(asked, run([_propose(sweep, each) for each in asked]), strict=True):
            proposal.set_user_attr("excess", objective.excess(entry))
            study.tell(proposal, cost if math.isfinite(cost := objective.cost(entry)) else 1e9)


def _propose(sweep: Sweep, proposal: Any) -> Trial:
    point: Mapping[str, Any] = {key: _draw(key, values, proposal) for key, values in sweep.space.items()}
    return sweep.trial(proposal.suggest_categorical("case", range(sweep.cases)), dict(point))


def _draw(key: str, values: Range | list[Any], proposal: Any) -> Any:
    if isinstance(values, list):
        return values[proposal.suggest_categorical(key, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return wrap(proposal.suggest_int(key, values.low, values.high, log=values.log), Path())
    return wrap(float(f"{proposal.suggest_float(key, values.low, values.high, log=values.log):.3g}"), Path())
