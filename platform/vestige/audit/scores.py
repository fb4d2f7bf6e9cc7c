"""One channel's samples as tables: a row for each fact, and a column for the real name and for each stranger."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vestige.audit.probes import STAND_IN, STRANGER
from vestige.metrics.estimates import Floats
from vestige.metrics.samples import Samples


@dataclass(frozen=True)
class Scores:
    real: Samples
    strangers: Samples

    @classmethod
    def of(cls, samples: Samples, condition: str) -> "Scores":
        own = samples.where(condition=condition)
        return cls(own.where(split=["forget", "forgotten", STAND_IN]), own.where(split=STRANGER))

    @cached_property
    def ids(self) -> list[str]:
        return self.real.column("id")

    @cached_property
    def subjects(self) -> list[str]:
        return self.real.column("subject")

    @property
    def failed(self) -> int:
        return sum(status != "ok" for rows in (self.real, self.strangers) for status in rows.column("status"))

    def table(self, score: str) -> Floats:
        """NaN where a row failed or cannot be scored, and where a subject has fewer strangers."""
        facts, names = self._places
        table = np.full((len(self.ids), 1 + names.max(initial=0)), np.nan)
        table[:, 0], table[facts, names] = self.real.values(score), self.strangers.values(score)
        return table

    def strangers_mean(self, score: str) -> Floats:
        return row_means(self.table(score)[:, 1:])

    def gaps(self, score: str) -> Floats:
        """How far the real name lies above its strangers."""
        return self.real.values(score) - self.strangers_mean(score)

    def by_subject(self, table: Floats) -> tuple[list[str], Floats]:
        """The mean over each subject's facts."""
        names, places = np.unique(np.array(self.subjects, dtype=object), return_inverse=True)
        sums, counts = np.zeros((2, len(names), table.shape[1]))
        np.add.at(sums, places, np.nan_to_num(table))
        np.add.at(counts, places, ~np.isnan(table))
        return names.tolist(), np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

    @cached_property
    def _places(self) -> tuple[Any, Any]:
        rows = {id_: place for place, id_ in enumerate(self.ids)}
        parts = [id_.rpartition("@") for id_ in self.strangers.column("id")]
        return np.array([rows[id_] for id_, _, _ in parts], dtype=int), np.array(
            [int(n) for _, _, n in parts], dtype=int
        )


def row_means(table: Floats) -> Floats:
    known = np.sum(~np.isnan(table), axis=1)
    return np.where(known > 0, np.nansum(table, axis=1) / np.maximum(known, 1), np.nan)
