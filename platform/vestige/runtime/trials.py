"""Trials as Ray Tune sees them: settings go in, and reports come out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

SCORE = "score"
"""In each report: lower is better."""
SNAPSHOT = "snapshot"
"""In the report of a snapshot: its number, from 1."""
CACHED = "cached"
"""In each report: whether the trial's outcome is stored already."""

Config = Mapping[str, Any]
Report = Callable[[dict[str, Any]], None]
"""Tells Tune. If its scheduler stops the trial, this raises `SystemExit`."""
Trainable = Callable[[Config, Callable[[Any], None], Report], None]
"""It gets its settings, a function that sends an event to the driver, and a `Report`."""
OnEvent = Callable[[str, Config, Any], None]
"""It gets the trial's id, its settings and the event."""


@dataclass(frozen=True)
class Stopped:
    """An event from the scheduler. The trial cannot say so itself, since Tune may end its process at once."""


@dataclass(frozen=True)
class SearchSpace:
    """It is seeded and goes in waves, so that a rerun proposes the same trials and finds them in the store."""

    propose: Callable[[Any], dict[str, Any]]
    """Draws settings from one of Optuna's trials."""
    budget: int
    wave: int
    random_trials: int
    seed: int
