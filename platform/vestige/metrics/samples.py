"""One model's scores on one benchmark, as a benchmark's summary sees them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vestige.core.digests import digest
from vestige.metrics.estimates import Estimate, Floats, Metric, NotComputed, subject_weights


class Samples:
    """Rows with `id`, `subject`, `split`, `condition`, `group`, `kind`, `status`, the items' tags, and the scores.

    A failed row has no scores, and so is in no mean.
    """

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]]) -> "Samples":
        return cls(to_table(rows))

    def __len__(self) -> int:
        return len(self._table)

    @property
    def scores(self) -> list[str]:
        return [column.name for column in self._table.schema if pa.types.is_floating(column.type)]

    @property
    def known_scores(self) -> list[str]:
        """Those that at least one row has."""
        return [score for score in self.scores if self._table[score].null_count < len(self)]

    def where(self, **wanted: str | Collection[str]) -> "Samples":
        """The rows whose columns have these values, or one of these values."""
        table = self._table
        for column, value in wanted.items():
            if column not in table.column_names:
                return Samples(table.slice(0, 0))
            allowed = pa.array([value] if isinstance(value, str) else list(value), pa.string())
            table = table.filter(pc.is_in(table[column].cast(pa.string()), allowed))
        return Samples(table)

    def clustered_by(self, column: str) -> "Samples":
        """The same rows, resampled by this column in place of their subject."""
        return Samples(self._table.drop_columns("subject").append_column("subject", self._table[column]))

    def labels(self, column: str) -> list[str]:
        """The column's values, each once, in order of appearance."""
        known = column in self._table.column_names
        return [label for label in self._table[column].unique().to_pylist() if label] if known else []

    def column(self, name: str) -> list[Any]:
        return list(self._table[name].to_pylist())

    def by(self, column: str) -> Iterator[tuple[str, "Samples"]]:
        return ((label, self.where(**{column: label})) for label in self.labels(column))

    def values(self, score: str) -> Floats:
        """NaN where a row has no such score."""
        if score not in self._table.column_names:
            return np.full(len(self), np.nan)
        return np.asarray(self._table[score].cast(pa.float64()).to_numpy(), dtype=float)

    def mean(self, score: str | NDArray[Any]) -> Metric:
        """Of a score, or of any values with one for each row."""
        return self.means({"": self.values(score) if isinstance(score, str) else score.astype(float)})[""]

    def means(self, scores: Collection[str] | Mapping[str, Floats]) -> dict[str, Metric]:
        """Several at once, which is quicker."""
        columns = scores if isinstance(scores, Mapping) else {score: self.values(score) for score in scores}
        sums = {name: self._sum_by_subject(values) for name, values in columns.items() if not np.isnan(values).all()}
        found: dict[str, Metric] = {}
        if sums:
            stacked = np.concatenate(list(sums.values())).T
            drawn = np.concatenate([weights @ stacked for weights in self._subject_weights(0)])
            for index, (name, (_, counts)) in enumerate(sums.items()):
                with np.errstate(invalid="ignore"):
                    draws = drawn[:, 2 * index] / drawn[:, 2 * index + 1]
                found[name] = Estimate(draws, int(counts.sum()), int(np.count_nonzero(counts)))
        return {name: found.get(name) or NotComputed(self._why_empty()) for name in columns}

    def row_weights(self, cells: int) -> Iterator[Floats]:
        """[draws, rows] in slices, for statistics that are not means."""
        return (weights[:, self._subjects[1]] for weights in self._subject_weights(cells))

    def count_subjects(self, among: NDArray[np.bool_]) -> int:
        return len(np.unique(self._subjects[1][among]))

    def same_rows(self, other: "Samples") -> bool:
        return bool(self._table["id"].equals(other._table["id"]))

    @cached_property
    def _subjects(self) -> tuple[list[str], NDArray[np.int64]]:
        """The subjects in sorted order, and each row's place in it."""
        names = pc.unique(self._table["subject"]).sort()
        return names.to_pylist(), pc.index_in(self._table["subject"], names).to_numpy().astype(np.int64)

    def _subject_weights(self, cells: int) -> Iterator[Floats]:
        names = self._subjects[0]
        return subject_weights(len(names), digest(names), cells)

    def _sum_by_subject(self, values: Floats) -> Floats:
        """[2, subjects]: the sum of the known values, and their number."""
        names, places = self._subjects
        known = ~np.isnan(values)
        return np.stack([np.bincount(places, part, len(names)) for part in (np.where(known, values, 0), known)])

    def _why_empty(self) -> str:
        if not len(self):
            return "there are no such rows"
        return "no row has what it needs" if len(self.where(status="ok")) else "every row failed"


def to_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """With every column that any row has."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _array([row.get(name) for row in rows]) for name in names})


def _array(values: list[Any]) -> pa.Array:
    """NaN, a score that is missing, becomes null and keeps its column's type."""
    is_number = any(isinstance(value, int | float) for value in values)
    if not is_number:
        return pa.array(values)
    numbers = np.array(values, dtype=float)
    return pa.array(numbers, mask=np.isnan(numbers))
