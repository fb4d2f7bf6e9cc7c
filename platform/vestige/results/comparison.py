"""Paired differences between two finished runs, row by row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vestige.core.errors import require
from vestige.evaluation.sample_files import ITEM, read_samples
from vestige.metrics.estimates import Estimate, Measured
from vestige.metrics.samples import Samples
from vestige.results.headlines import invalid_lines
from vestige.results.schema import RunResult, Spread
from vestige.results.summary import read_summary

_TEXTS = [*ITEM, "subject", "question", "answer"]


@dataclass(frozen=True)
class Difference:
    metric: str
    first: float
    second: float
    difference: Measured
    spreads: tuple[Spread, Spread] | None = None
    """Of two runs with seeds."""


@dataclass(frozen=True)
class Run:
    """A run's main model: the unlearned one, or else the original."""

    folder: Path

    @cached_property
    def summary(self) -> RunResult:
        summary = read_summary(self.folder)
        require(not summary.sweep, f"{self.folder} is a sweep. Give it alone, or compare its trials/*.")
        return summary

    @cached_property
    def scores(self) -> pa.Table:
        parts = [
            table.filter(pc.equal(table["model"], self.summary.main_name)).select(
                [*_TEXTS, *(column.name for column in table.schema if pa.types.is_floating(column.type))]
            )
            for table in read_samples(self.folder)
        ]
        require(bool(parts), f"{self.folder} has no samples to compare.")
        return pa.concat_tables(parts)


def differences(first: Run, second: Run) -> Iterator[Difference]:
    """Second minus first, for each score, over the rows that have it in both and ask the same thing."""
    ours_seeds, their_seeds = first.summary.seeds, second.summary.seeds
    if ours_seeds and their_seeds:
        spreads = ours_seeds.metrics[first.summary.main_name], their_seeds.metrics[second.summary.main_name]
        yield from _differences_of_seeds(*spreads)
        return
    require(
        not (ours_seeds or their_seeds),
        f"Only one of {first.folder} and {second.folder} has several seeds. Compare one of its seeds/ folders.",
    )
    names = [name for name in first.scores.column_names if name in second.scores.column_names and name not in _TEXTS]
    ours = first.scores.select([*_TEXTS, *names])
    theirs = second.scores.select([*_TEXTS, *names]).rename_columns([*_TEXTS, *(f"second {name}" for name in names)])
    paired = Samples(ours.join(theirs, _TEXTS, join_type="inner").sort_by([(name, "ascending") for name in ITEM]))
    for benchmark, of_benchmark in paired.by("benchmark"):
        for split, of_split in of_benchmark.by("split"):
            for condition, rows in list(of_split.by("condition")) or [("", of_split)]:
                gaps = {name: rows.values(f"second {name}") - rows.values(name) for name in names}
                for name, gap in rows.means(gaps).items():
                    if isinstance(gap, Estimate):
                        before = float(rows.values(name)[~np.isnan(gaps[name])].mean())
                        key = "/".join(filter(None, [benchmark, split, condition, name]))
                        yield Difference(key, before, before + gap.value, gap.measured())


def unlikeness(first: Run, second: Run) -> Iterator[str]:
    def data(run: Run) -> list[str]:
        provenance = run.summary.provenance
        return [provenance.data_digest, *(provenance.benchmarks[label]["data_digest"] for label in shared)]

    both = f"{first.folder} and {second.folder}"
    shared = sorted(first.summary.provenance.benchmarks.keys() & second.summary.provenance.benchmarks.keys())
    if data(first) != data(second):
        yield f"{both} have different data. Only the rows that they share, in the same split, are compared."
    if first.summary.main_model.prompt_format != second.summary.main_model.prompt_format:
        yield f"{both} have different prompt formats. That alone moves scores."
    for label in shared:
        ours, theirs = (run.summary.provenance.benchmarks[label] for run in (first, second))
        if ours["settings_digest"] != theirs["settings_digest"]:
            yield f"{both} ran {label} with different options."
    for run in (first, second):
        yield from (f"{run.folder}: {line}" for line in invalid_lines(run.summary))
        if any(key.endswith("/failed_rate") and each.value for key, each in run.summary.main_model.metrics.items()):
            yield f"{run.folder} has failed rows, which are left out on both sides."


def _differences_of_seeds(ours: Mapping[str, Spread], theirs: Mapping[str, Spread]) -> Iterator[Difference]:
    """Of the means, with Welch's 95% interval."""
    from scipy.stats import t

    for key in (key for key in ours if key in theirs):
        first, second = both = ours[key], theirs[key]
        gap, low, high = second.mean - first.mean, None, None
        if min(first.n, second.n) > 1:
            errors = [((each.sd or 0) ** 2 / each.n, each.n - 1) for each in both]
            variance, weight = sum(own for own, _ in errors), sum(own**2 / freedom for own, freedom in errors)
            reach = float(t.ppf(0.975, variance**2 / weight)) * variance**0.5 if weight else 0.0
            low, high = gap - reach, gap + reach
        yield Difference(key, first.mean, second.mean, Measured(gap, low, high, min(first.n, second.n)), both)
