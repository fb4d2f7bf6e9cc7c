"""A sweep's trials as Tune's configs. Each config's job waits in the store for the actor that runs it."""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vestige.core.digests import digest
from vestige.job.sweep import Range, Sweep, Trial
from vestige.job.text import wrap
from vestige.runtime.pickling import pack
from vestige.runtime.trials import Config, SearchSpace
from vestige.store.paths import StorePath

_WAVE = 4


@dataclass
class Proposals:
    sweep: Sweep
    folder: StorePath
    trials: list[Trial] = field(default_factory=list)
    configs: list[Config] = field(default_factory=list)

    def space(self, seed: int) -> Sequence[Config] | SearchSpace:
        settings = self.sweep.settings
        if not settings.budget:
            return [self._add(trial) for trial in self.sweep.trials]
        random_trials = max(_WAVE, 2 * len(self.sweep.space))
        return SearchSpace(self._propose, settings.budget, settings.concurrency or _WAVE, random_trials, seed)

    def _propose(self, proposal: Any) -> dict[str, Any]:
        point = {key: _draw(key, values, proposal) for key, values in self.sweep.space.items()}
        if self.sweep.cases == 1:
            return self._add(self.sweep.trial(0, point))
        case = proposal.suggest_categorical("case", range(self.sweep.cases))
        return self._add(self.sweep.trial(case, point), case=case)

    def _add(self, trial: Trial, **more: int) -> dict[str, Any]:
        """A key that does not apply to the trial is None."""
        config = {key: _scalar(trial.params[key]) if key in trial.params else None for key in self.sweep.keys} | more
        _place(self.folder, config).write(pack(trial, *trial.job.classes))
        self.trials.append(trial)
        self.configs.append(config)
        return dict(config)


def trial_of(folder: StorePath, config: Config) -> Trial:
    trial: Trial = pickle.loads(_place(folder, config).read())
    return trial


def _place(folder: StorePath, config: Config) -> StorePath:
    return folder / f"trial-{digest(sorted(config.items()))}.pickle"


def _scalar(value: Any) -> Any:
    """Tune would take a mapping for further keys."""
    return value if isinstance(value, str | int | float) else json.dumps(value)


def _draw(key: str, values: Range | list[Any], proposal: Any) -> Any:
    if isinstance(values, list):
        return values[proposal.suggest_categorical(key, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return wrap(proposal.suggest_int(key, values.low, values.high, log=values.log), Path())
    return wrap(float(f"{proposal.suggest_float(key, values.low, values.high, log=values.log):.3g}"), Path())
