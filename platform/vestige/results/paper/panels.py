"""Sorts the entries' readings into a declared figure's panels and series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import log10
from typing import Any

from vestige.evaluation.exhibits import Entry, LinePlot, Reading, ScatterPlot
from vestige.results.paper import words


@dataclass(frozen=True)
class Point:
    entry: Entry
    readings: Sequence[Reading]
    """Of the vertical axis, which in a scatter plot follows that of the horizontal one."""
    step: int | None
    """The place of its setting among the scale's. A model that is not unlearned has none of an unlearning setting."""


Panel = dict[tuple[str, str], list[Point]]
"""By the name of a method, and the label of one of the panel's metrics."""


@dataclass(frozen=True)
class Scale:
    """The values of the setting along which a method's points lie."""

    key: str
    values: Sequence[Any]
    texts: Sequence[str]

    @classmethod
    def of(cls, key: str, entries: Sequence[Entry]) -> "Scale":
        texts = {}
        for entry in (entry for entry in entries if _has(key, entry)):
            value = entry.settings.get(key)
            # The labels name no subject, and so come first.
            unset = words.setting_text(key, value) if isinstance(value, int | float | str) else "As given"
            texts[repr(value)] = value, entry.labels.get(words.heading(key), unset)
        pairs = list(texts.values())
        if all(_is_number(value) for value, _ in pairs):
            pairs.sort()
        return cls(key, [value for value, _ in pairs], [text for _, text in pairs])

    @property
    def places(self) -> list[float]:
        """From 0 to 1, by the values if they are numbers, and by their logarithms if those lie far apart."""
        spots = list(self.values) if all(map(_is_number, self.values)) else list(range(len(self.values)))
        if len(spots) < 2:
            return [0.5] * len(spots)
        if 0 < 8 * spots[0] <= spots[-1]:
            spots = list(map(log10, spots))
        return [(spot - spots[0]) / (spots[-1] - spots[0]) for spot in spots]

    def step(self, entry: Entry) -> int | None:
        return self.values.index(entry.settings.get(self.key)) if _has(self.key, entry) else None


def sort_into_panels(
    plot: LinePlot | ScatterPlot, entries: Sequence[Entry], scale: Scale
) -> dict[str, dict[str, Panel]]:
    """By the row's title and the column's. Rows and columns without any point are left out."""
    along = words.heading(scale.key)
    # The models that a job only compares are series, and share their panels.
    has_models = len({entry.model for entry in entries if entry.method}) > 1
    rows: dict[str, dict[str, Panel]] = {}
    for entry in entries:
        hidden = (along,) if has_models else (along, words.MODEL)
        row = words.group_title({key: text for key, text in entry.group.items() if key not in hidden})
        name = replace(entry, variant={key: text for key, text in entry.variant.items() if key != along}).name
        for title, metrics in plot.panels.items():
            for label, keys in (metrics if isinstance(metrics, Mapping) else {"": metrics}).items():
                readings = [entry.metrics.get(key) for key in ([keys] if isinstance(keys, str) else keys)]
                if all(readings):
                    panel = rows.setdefault(row, {}).setdefault(title, {})
                    point = Point(entry, list(filter(None, readings)), scale.step(entry))
                    panel.setdefault((name, label), []).append(point)
    return rows


def _has(key: str, entry: Entry) -> bool:
    return bool(key) and (entry.role == "unlearned" or not key.startswith("unlearn."))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
