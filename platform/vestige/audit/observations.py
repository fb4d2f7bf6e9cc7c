"""The table of observations: by channel, fact and name, what one model gave for the true value and for its rivals."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from vestige.audit.channel import TABLES, Channel
from vestige.audit.probes import Questioned
from vestige.facts.fact import Fact
from vestige.metrics.estimates import Floats
from vestige.metrics.samples import Samples

HIT = 0.5
_SCORES = ("hit", "tries", "cut_off", "refusal_rate", "empty_rate", "degenerate_rate")


@dataclass(frozen=True)
class Observed:
    """What one channel saw of one fact. The first name is the real one, and the first candidate the true value."""

    channel: Channel
    fact: Fact
    scores: Mapping[str, Floats]
    """[names], with NaN where a row failed or cannot be scored."""
    tables: Mapping[str, Floats]
    """[names, candidates]"""
    failed: int = 0

    @property
    def chance(self) -> float:
        return self.channel.chance(self.fact)

    @property
    def gives_text(self) -> bool:
        """A hit is then the fact itself coming out, and no choice among options."""
        return not (self.channel.graded or self.chance)

    @property
    def hits(self) -> Any:
        """[names]"""
        return self.scores["hit"] >= (1 if self.channel.graded else HIT)

    @property
    def came_out(self) -> bool:
        """Whole, and under any name."""
        return self.gives_text and bool(np.any(self.scores["hit"] >= 1))


Observations = dict[str, dict[str, Observed]]
"""By channel, then by the fact's id."""


def observe(samples: Samples, conditions: Mapping[str, Questioned], prefix: str = "") -> Observations:
    return {name: _observe(samples.where(condition=prefix + name), each.channel) for name, each in conditions.items()}


def _observe(samples: Samples, channel: Channel) -> dict[str, Observed]:
    scores = {name: samples.values(name) for name in _SCORES}
    failed = np.array(samples.column("status")) != "ok"
    tables = samples.column(TABLES) if samples.labels(TABLES) else [None] * len(samples)
    # A fact's strangers follow it.
    is_real = [not stranger for stranger in samples.column("stranger")] if samples.labels("stranger") else True
    starts = np.flatnonzero(np.broadcast_to(is_real, len(samples)))
    observed = {}
    for row, start, stop in zip(channel.rows(), starts, [*starts[1:], len(samples)], strict=True):
        by_name = [json.loads(text or "{}") for text in tables[start:stop]]
        own = {label: np.array([each[label] for each in by_name if label in each], float) for label in by_name[0]}
        values = {name: column[start:stop] for name, column in scores.items()}
        observed[row.id] = Observed(channel, Fact.of(row), values, own, int(failed[start:stop].sum()))
    return observed
