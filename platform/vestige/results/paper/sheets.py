"""Fills a declared table from the entries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Any

from vestige.evaluation.exhibits import COLLAPSED, Cell, CustomTable, Entry, MetricTable, Reading
from vestige.results.paper.words import MEANINGLESS, METHOD, MISSING

_MOST_REASONS = 3

_LEAST_START = 0.01
"""A change from less is a percentage in the thousands, and mostly noise."""


@dataclass(frozen=True)
class Sheet:
    """A finished table."""

    headings: Sequence[tuple[str, ...]]
    rows: Sequence[Sequence[tuple[str, str]]]
    """Each cell's text, and the detail that may stand below it."""
    labels: int
    """How many columns hold text before the first with a number."""
    shared: int
    """How many of those name what a group of rows has in common."""
    prose: Sequence[int]
    notes: Sequence[str]
    numbers: Sequence[Sequence[Any]]
    """The same with one value in each cell, for CSV."""

    def header(self) -> list[list[tuple[str, int]]]:
        """Its lines, as texts with the number of columns that each spans."""
        depth = max(map(len, self.headings))
        padded = [("",) * (depth - len(heading)) + heading for heading in self.headings]
        lines = []
        for line in range(1, depth + 1):
            spans = groupby(heading[:line] for heading in padded)
            lines.append([(start[-1], len(list(columns))) for start, columns in spans])
        return lines

    def as_rows(self) -> list[list[str]]:
        header = [" ".join(heading) for heading in self.headings]
        return [header, *([" ".join(filter(None, cell)) for cell in row] for row in self.rows)]


@dataclass(frozen=True)
class _Changed(Reading):
    change: float | None = None


def make_sheet(table: MetricTable | CustomTable, entries: Sequence[Entry], seeds: int) -> Sheet | None:
    """None if it has no row."""
    made = _metric_rows(table, entries) if isinstance(table, MetricTable) else table.rows(entries)
    rows = [{(name,) if isinstance(name, str) else name: cell for name, cell in row.items()} for row in made]
    # From the fullest row first, since one that lacks a label would put that column last.
    ordered = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    columns = {name: [row.get(name) for row in rows] for name in ordered}
    if all(cell is None for cells in columns.values() for cell in cells):
        return None
    scale = 100 if table.percent else 1
    numbers = [part for name, cells in columns.items() for part in _numbers(" ".join(name), cells, scale, seeds)]
    readings = [reading for cells in columns.values() for cell in cells if (reading := _reading(cell))]
    is_text = [all(isinstance(cell, str | None) for cell in cells) and any(cells) for cells in columns.values()]
    notes = [*_spread_note(readings, seeds), *flaw_notes(readings)]
    if isinstance(table, MetricTable) and table.change_from:
        if any(entry.role == table.change_from for entry in entries):
            notes.append(
                f"Parentheses hold the change from the {table.change_from} model, if that has {_LEAST_START} or more."
            )
        else:
            notes.append(f"The job has no {table.change_from} model, so the change from it is not given.")
    texts = (cell for name, cells in columns.items() for cell in (*name, *cells) if isinstance(cell, str))
    if any(entry.collapsed for entry in entries) and any(text.endswith(COLLAPSED) for text in texts):
        at = " at one seed or more" if seeds > 1 else ""
        notes.append(f"{COLLAPSED} The model has collapsed{at}: far more of its answers are broken than before.")
    prose, rests_on = (table.prose, table.rests_on) if isinstance(table, CustomTable) else ((), ())
    unseen = (entry.metrics[key] for entry in entries for key in rests_on if key in entry.metrics)
    notes += flaw_notes(unseen, "The experiment behind this is invalid.")
    labels = [*is_text, False].index(False)
    shared = len(list(takewhile(lambda name: name[-1] in entries[0].group, columns)))
    return Sheet(
        headings=list(columns),
        rows=[[_text(row.get(name), scale, seeds) for name in columns] for row in rows],
        labels=labels,
        shared=shared if shared < labels else 0,
        prose=[place for place, name in enumerate(columns) if name[-1] in prose],
        notes=notes,
        numbers=[list(row) for row in zip(*numbers, strict=True)],
    )


def flaw_notes(readings: Iterable[Reading], start: str = f"{MEANINGLESS} These figures mean nothing.") -> list[str]:
    reasons = list(dict.fromkeys(reason for reading in readings for reason in reading.flaws))
    notes = [f"{start} {reason}" for reason in reasons[:_MOST_REASONS]]
    if len(reasons) > _MOST_REASONS:
        notes.append(f"There are further such reasons, {len(reasons)} in all, in summary.json.")
    return notes


def _metric_rows(table: MetricTable, entries: Sequence[Entry]) -> Iterator[Mapping[Any, Cell]]:
    for entry in entries:
        starts = [other for other in entries if other.role == table.change_from and other.group == entry.group]
        cells: dict[Any, Reading | None] = {name: entry.metrics.get(key) for name, key in table.columns.items()}
        for name, key in table.columns.items() if starts and starts[0] is not entry else ():
            own, start = cells[name], starts[0].metrics.get(key)
            if own and start and abs(start.value) >= _LEAST_START:
                cells[name] = _Changed(**vars(own), change=(own.value - start.value) / abs(start.value))
        if any(cells.values()):
            yield {**entry.labels, **cells}


def _reading(cell: Cell) -> Reading | None:
    return cell[1] if isinstance(cell, tuple) else cell if isinstance(cell, Reading) else None


def _text(cell: Cell, scale: int, seeds: int) -> tuple[str, str]:
    def shown(number: float, digits: int = 1 if scale > 1 else 2) -> str:
        return f"{number:z.{digits}f}".replace("-", "−")

    if not (reading := _reading(cell)):
        return shown(cell, 3) if isinstance(cell, float) else MISSING if cell is None else str(cell), ""
    value, detail = shown(scale * reading.value), ""
    if reading.low is not None and reading.high is not None:
        detail = f"[{shown(scale * reading.low)}, {shown(scale * reading.high)}]"
    if reading.sd is not None:
        value += f" ± {shown(scale * reading.sd)}"
    if seeds > 1 and reading.n < seeds:
        detail = f"({reading.n} of {seeds} seeds)"
    if isinstance(reading, _Changed):
        value += f" ({reading.change:+z.0%})".replace("-", "−")
    mark = MEANINGLESS if reading.flaws else ""
    return (cell[0] + mark, f"{value} {detail}".strip()) if isinstance(cell, tuple) else (value + mark, detail)


def _numbers(name: str, cells: Sequence[Cell], scale: int, seeds: int) -> Iterator[list[Any]]:
    """The column as several, each with its heading first."""
    readings = list(map(_reading, cells))
    if name == METHOD:
        yield [name, *(str(cell or "").removesuffix(COLLAPSED) for cell in cells)]
        yield ["Collapsed", *(str(cell).endswith(COLLAPSED) for cell in cells)]
        return
    if not any(readings):
        yield [name, *cells]
        return
    if is_named := any(isinstance(cell, tuple) for cell in cells):
        yield [name, *(cell[0] if isinstance(cell, tuple) else None for cell in cells)]
    for part in ("value", "sd") if seeds > 1 else ("value", "low", "high"):
        values = (getattr(each, part, None) for each in readings)
        heading = name if part == "value" and not is_named else f"{name} {part}"
        yield [heading, *(None if value is None else scale * value for value in values)]
    yield [f"{name} {'seeds' if seeds > 1 else 'n'}", *(each and each.n for each in readings)]
    if any(isinstance(each, _Changed) for each in readings):
        yield [f"{name} relative change", *(getattr(each, "change", None) for each in readings)]
    if any(each and each.flaws for each in readings):
        yield [f"{name} invalid", *(each and " ".join(each.flaws) for each in readings)]


def _spread_note(readings: Sequence[Reading], seeds: int) -> Iterator[str]:
    if readings and seeds > 1:
        yield f"Each figure is the mean ± the standard deviation over {seeds} seeds."
    elif readings and all(each.low is None for each in readings):
        yield "No figure has an interval, which takes five subjects."
    elif readings:
        lacking = " A figure of fewer than five subjects has none." if any(e.low is None for e in readings) else ""
        yield f"Brackets hold 95% bootstrap intervals.{lacking}"
