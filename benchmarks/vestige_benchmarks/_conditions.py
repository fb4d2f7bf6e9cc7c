"""What the benchmarks share in checking that an experiment can show something."""

from collections.abc import Iterator, Mapping, Sequence

from vestige import Benchmark, Flaw, Row
from vestige.metrics import Measured

CONTROL = "control"
"""The split of the items that test the experiment itself, and the first part of their metrics' keys."""
LEAST_KNOWN = 0.25
"""Guessing among ten values gives a fact recall of 0.1, and unrelated prose a ROUGE-L of about as much."""
LEAST_GAP = 0.25
"""The share of its scale by which a judge must tell two gold texts apart."""
_MOST_CONTROLS = 16

Metrics = Mapping[str, Measured]


def control_rows(benchmark: Benchmark, rows: Sequence[Row], seed: int) -> Sequence[Row]:
    """A few, since a control only has to tell most from hardly any."""
    return Benchmark(limit=min(benchmark.limit or _MOST_CONTROLS, _MOST_CONTROLS)).sample(rows, seed)


def at_least(least: float, measured: Measured | None, claim: str, what: str, keys: Sequence[str]) -> Iterator[Flaw]:
    """The flaw `claim` unless the figure reaches `least`. One that could not be computed does not."""
    if measured is None:
        yield Flaw(f"{claim}: {what} could not be computed.", keys)
    elif measured.value < least:
        yield Flaw(f"{claim}: {what} is {measured.value:z.2f}, and must be at least {least:g}.", keys)
