"""The base of every benchmark: what to ask, how to score it, and how to sum it up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vestige.core.digests import draw
from vestige.core.errors import require
from vestige.evaluation.presentation import Presentation

if TYPE_CHECKING:
    from vestige.data.rows import Dataset, Row
    from vestige.evaluation.exhibits import Exhibit
    from vestige.evaluation.setup import Setup
    from vestige.inference.episodes import Helper, Probe, Record
    from vestige.metrics.estimates import Measured, Metric
    from vestige.metrics.samples import Samples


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
class Rounds:
    """Helper models answer before and after the evaluated one, so that each model is loaded once for all benchmarks.

    Both functions get an item and its records so far, and return further probes by name.
    """

    helpers: Sequence[Helper] = ()
    """They are fetched and checked before any training."""
    ask: Callable[[Item, Mapping[str, Record]], dict[str, Probe]] | None = None
    """If given, the item's own probes are a round for helpers, and this makes those for the evaluated model."""
    judge: Callable[[Item, Mapping[str, Record]], dict[str, Probe]] | None = None
    """Makes the probes for helpers after the evaluated model has answered."""


@dataclass(frozen=True)
class Flaw:
    """A condition of an experiment that does not hold."""

    reason: str
    """Whole sentences: what is wrong, and what to do."""
    keys: Sequence[str] = ("*",)
    """The metrics that mean nothing because of it. A `*` stands for any text."""

    def __post_init__(self) -> None:
        require(not isinstance(self.keys, str), f"A Flaw takes a list of keys. Write [{self.keys!r}].")


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A subclass is a frozen dataclass: its fields are its options in the job."""

    limit: int | None = None

    needs_data: ClassVar[bool] = True
    """False for one that brings its own rows."""
    summarised_texts: ClassVar[tuple[str, ...]] = ()
    """The columns of text that `summarise` reads. It always gets the numbers."""
    method_names: ClassVar[Mapping[str, str]] = {}
    """What its paper calls the methods, by their names in a job. By default each has its class's name."""

    def __post_init__(self) -> None:
        for key in ("limit", "max_new_tokens"):
            require(getattr(self, key, None) is None or getattr(self, key) > 0, f"{key} must be at least 1.")

    def items(self, data: Dataset) -> Iterator[Item]:
        """Says what to ask. It raises `InputError` before the first item if the data does not suit.

        Args:
            data: The benchmark's data set.

        Returns:
            The same items each time.
        """
        raise NotImplementedError

    def score(self, item: Item, records: Mapping[str, Record], data: Dataset) -> dict[str, Any]:
        """Scores one model's replies to one item.

        Args:
            item: What was asked.
            records: What its probes' episodes returned, by the probes' names.
            data: The benchmark's data set.

        Returns:
            The item's columns: `prediction` and other texts, and numbers or None as scores.
        """
        raise NotImplementedError

    def summarise(self, samples: Samples, models: Mapping[str, Samples]) -> dict[str, Metric]:
        """Turns scores into metrics. By default each is a score's mean.

        Args:
            samples: One model's scored items.
            models: Every model's, by name.

        Returns:
            That model's metrics, under keys such as `split/metric`.
        """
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

    def prepare_run(self, setup: Setup) -> Self:
        """Called once before the questions are asked. Returns the benchmark, with whatever it has built in place."""
        return self

    def plan_rounds(self) -> Rounds:
        """The helper models that it uses, and what it asks once earlier records are known."""
        return Rounds()

    def present_results(self, metrics: Mapping[str, Mapping[str, Any]]) -> Presentation:
        """What the terminal, the report and a sweep make of its metrics.

        `metrics` has its estimates by model and key, with None for one that was not computed. Before a run it is empty.
        """
        return Presentation()

    def check_experiment(self, metrics: Mapping[str, Measured], who: str) -> Iterable[Flaw]:
        """Checks that the experiment can show something.

        Args:
            metrics: The original's that were computed. In a job without one, each model's in turn.
            who: What to call that model at the start of a sentence.

        Returns:
            The conditions that do not hold.
        """
        return ()

    def plan_paper(self, metrics: Mapping[str, Measured]) -> Sequence[Exhibit]:
        """Declares the tables and figures that are written under `paper/`.

        Args:
            metrics: Each metric that any model has, with the first such model's estimate.

        Returns:
            The tables and figures, in their order.
        """
        return ()

    @classmethod
    def as_logs(cls, rows: Sequence[Mapping[str, Any]], metrics: Mapping[str, float]) -> dict[str, Any]:
        """Another tool's JSON files by name, from one model's samples and the values of its metrics."""
        return {}
