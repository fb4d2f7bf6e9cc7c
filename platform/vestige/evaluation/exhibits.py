"""A paper's tables and figures, as its benchmark declares them. Keys are without the benchmark's label."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from vestige.core.errors import require

COLLAPSED = "†"


@dataclass(frozen=True)
class Reading:
    """One metric of one entry: its value with a 95% interval, or its mean over seeds with their deviation."""

    value: float
    low: float | None = None
    high: float | None = None
    n: int = 0
    """The rows behind it, or else the seeds."""
    sd: float | None = None
    flaws: Sequence[str] = ()
    """Why it means nothing, if it does not."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One model of a run or a sweep: a row of a table, or a point of a figure."""

    role: str
    """`base`, `original`, `oracle`, `unlearned`, or its name under the job's `models`."""
    model: str
    method: str
    """The unlearning method's name, or a word such as Original. It is empty for one of the job's `models`."""
    group: Mapping[str, str]
    """By heading, the model and whatever else the compared methods share, such as the forget share."""
    variant: Mapping[str, str]
    """By heading, the settings that tell it from other trials of its method."""
    labels: Mapping[str, str]
    """By heading, the cells that begin its row in a table."""
    settings: Mapping[str, Any]
    """Its job's, by dotted key."""
    metrics: Mapping[str, Reading]
    notes: Mapping[str, Any]
    """What the benchmark put into `setup.notes`."""
    collapsed: bool
    example: Callable[[str], list[dict[str, Any]]]
    """Gives its samples of the first question of a split, one for each condition."""

    @property
    def mark(self) -> str:
        """What follows its name in a table."""
        return COLLAPSED if self.collapsed else ""

    @property
    def name(self) -> str:
        settings = (f"{heading.lower()} {value}" for heading, value in self.variant.items())
        return ", ".join([self.method or self.model, *settings])


Heading = str | tuple[str, ...]
"""Of a column. A tuple has those that span several columns first."""
Cell = str | int | float | Reading | tuple[str, Reading] | None


@dataclass(frozen=True)
class Exhibit:
    name: str
    """Its files are `paper/LABEL-NAME.*`."""
    caption: str
    _: KW_ONLY
    only: Callable[[Entry], bool] = lambda entry: True
    """Chooses the entries that it shows."""
    percent: bool = False
    """Shows its metrics times 100."""
    needs: str = "metrics that the job does not have"
    """For the message that says why it is left out."""

    def __post_init__(self) -> None:
        is_plain = re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII)
        require(bool(is_plain), f"A table's or figure's name may hold only letters, digits and _-, not '{self.name}'.")


@dataclass(frozen=True)
class MetricTable(Exhibit):
    """A row for each entry, and a column for each metric. A benchmark's first one is its main table."""

    columns: Mapping[Any, str]
    """A metric's key by its `Heading`."""
    _: KW_ONLY
    change_from: str | None = None
    """A role, such as `base`. Each cell also gives its relative change from that model."""


@dataclass(frozen=True)
class CustomTable(Exhibit):
    """A table whose rows the benchmark makes itself."""

    rows: Callable[[Sequence[Entry]], Iterable[Mapping[Any, Cell]]]
    """Gives each row as its cells by their `Heading`."""
    _: KW_ONLY
    prose: Collection[str] = ()
    """The headings of the columns whose text is wrapped. A table with any is drawn as a figure too."""
    rests_on: Collection[str] = ()
    """Metrics that it does not show. If one of them means nothing, a note says so."""


@dataclass(frozen=True)
class LinePlot(Exhibit):
    """Metrics against a setting, with a line for each method. Each group of entries has a row of panels."""

    x: str
    """The setting's dotted key."""
    panels: Mapping[str, str | Mapping[str, str]]
    """By title, a metric's key, or several by their labels."""
    _: KW_ONLY
    y: str = ""
    """The vertical axis's label. With one, all panels have the same scale."""


@dataclass(frozen=True)
class BarPlot(LinePlot):
    """The same with a bar for each method, and with the panels one above the other."""


@dataclass(frozen=True)
class ScatterPlot(Exhibit):
    """One metric against another, with a colour for each method. Each group of entries has a row of panels."""

    axes: tuple[str, str]
    """Their labels."""
    panels: Mapping[str, Mapping[str, tuple[str, str]]]
    """By title and then by a marker's label, the keys of the two metrics."""
    _: KW_ONLY
    along: str = ""
    """The dotted key of a setting whose values share a panel, as markers that grow along a line."""
