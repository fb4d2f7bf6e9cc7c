"""How a benchmark's metrics are shown and traded off. Keys are without the benchmark's label."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Chart:
    """One of the report's pictures: a bar for each label and model."""

    title: str
    keys: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Presentation:
    leak_score: str = "fact_recall"
    """The score by which the report puts the worst leaks first."""
    forgetting: Sequence[str] = ("forget/fact_recall",)
    utility: Sequence[str] = ("retain/fact_recall",)
    """Metrics of what is left of the forget set, and of utility. A sweep trades off the first that are computed."""
    higher_is_forgotten: bool = False
    by_strength: Sequence[str] = ()
    """Further metrics that a sweep's report draws against each swept number."""
    charts: Sequence[Chart] | None = None
    """By default, one of `forgetting` and `utility`."""
    headlines: Collection[str] | None = None
    """The metrics that the terminal shows. By default, all."""
