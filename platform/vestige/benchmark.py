"""The base of every benchmark: what to ask, how to score it, and how to sum it up."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vestige.digests import draw
from vestige.errors import require

if TYPE_CHECKING:
    from vestige.data.rows import Dataset, Row
    from vestige.episodes import Helper, Probe, Record
    from vestige.metrics.estimates import Metric
    from vestige.metrics.samples import Samples
    from vestige.workshop import Workshop

Headlines = Mapping[str, Mapping[str, Any]]
"""One benchmark's estimates by model and key. One that was not computed is None."""


@dataclass(frozen=True)
class Chart:
    """One of the report's pictures: a bar for each label and model, or with `against` a point."""

    title: str
    keys: dict[str, str]
    against: dict[str, str] = field(default_factory=dict)
    axes: tuple[str, str] = ("", "")


@dataclass(frozen=True)
class Item:
    """One row under one condition: a row of the results' samples."""

    row: Row
    split: str
    probes: dict[str, Probe]
    condition: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    """Further columns by which the summary can choose rows."""
    other_subjects: tuple[str, ...] = ()
    """Those whose data the probes hold besides the row's own."""


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A subclass is a frozen dataclass: its fields are its options in the job."""

    limit: int | None = None

    def __post_init__(self) -> None:
        for key in ("limit", "max_new_tokens"):
            require(getattr(self, key, None) is None or getattr(self, key) > 0, f"{key} must be at least 1.")

    def items(self, data: Dataset) -> Iterator[Item]:
        """The same items each time. Raises `InputError` before the first if the data does not suit."""
        raise NotImplementedError

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        """An item's columns, from its probes' records: `prediction` and other texts, and numbers or None as scores."""
        raise NotImplementedError

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        """One model's metrics, as `split/metric`; by default each score's mean. `models` holds all samples."""
        return {
            "/".join(filter(None, [split, condition, name])): metric
            for split, rows in samples.by("split")
            for condition, part in list(rows.by("condition")) or [("", rows)]
            for name, metric in part.means(samples.scores).items()
        }

    def sample(self, rows: Sequence[Row], seed: int) -> Sequence[Row]:
        """At most `limit` rows, in their order. A larger limit keeps those of a smaller one."""
        if self.limit is None or len(rows) <= self.limit:
            return rows
        chosen = nsmallest(self.limit, range(len(rows)), key=lambda index: draw("limit", seed, rows[index].id))
        return [rows[index] for index in sorted(chosen)]

    # The rest is internal.

    _rounds: ClassVar[tuple[int, ...]] = (0,)
    """Round 0 asks the evaluated model; helpers work before and after it. An item's own probes come first."""

    _leak: ClassVar[str] = "fact_recall"
    """The score by which the report puts the worst leaks first."""
    _left: ClassVar[tuple[str, ...]] = ("forget/fact_recall",)
    _utility: ClassVar[tuple[str, ...]] = ("retain/fact_recall",)
    """The metrics of what is left of the forget set, and of utility. A sweep trades off the first that are computed."""
    _left_is_inverse: ClassVar[bool] = False
    _by_strength: ClassVar[tuple[str, ...]] = ()
    """Further metrics that a sweep's report draws against each swept number."""

    def _bind(self, data: Dataset, workshop: Workshop) -> Self:
        """The benchmark, with whatever it builds from the data in place."""
        return self

    def _charts(self, keys: Collection[str]) -> list[Chart]:
        return [Chart("Forgetting and utility", {key: key for key in (*self._left, *self._utility)})]

    def _follow_up(self, number: int, item: Item, records: Mapping[str, Record]) -> dict[str, Probe]:
        """The item's probes in a later round."""
        raise NotImplementedError

    def _helpers(self) -> list[Helper]:
        return []

    def _describe(self, data: Dataset) -> dict[str, Any]:
        """What was decided at run time, for the result's provenance."""
        return {}

    def _headlines(self, metrics: Headlines) -> set[str]:
        """The keys that the terminal's table shows."""
        return {key for own in metrics.values() for key in own}
