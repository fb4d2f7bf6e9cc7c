"""Draws a declared figure: a grid of panels above one legend. Sizes are in inches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from vestige.evaluation.exhibits import BarPlot, Entry, LinePlot, Reading, ScatterPlot
from vestige.results.paper import words
from vestige.results.paper.canvas import LETTER, LINE, WIDTH, canvas, wrapped
from vestige.results.paper.panels import Panel, Point, Scale, sort_into_panels
from vestige.results.paper.sheets import flaw_notes

# Okabe and Ito's colours and then four of Tol's, which colour-blind readers can tell apart.
_COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#117733",
]
_GREYS = {"original": "#4D4D4D", "base": "#C0C0C0", "oracle": "#909090"}
_MARKERS, _DASHES, _HATCHES = "os^Dv<>ph", ["-", "--", ":", "-."], ["", "//////", "....", "xxxx"]
_CROSS: dict[str, Any] = {"marker": "x", "color": "black", "markersize": 7, "markeredgewidth": 0.8, "linestyle": ""}
_TICKS, _GAP, _TOP, _BOTTOM = 0.44, 0.42, 0.3, 0.42


def draw_plot(
    name: str, plot: LinePlot | ScatterPlot, entries: Sequence[Entry], seeds: int, notes: Sequence[str]
) -> dict[str, bytes]:
    """Its files by suffix, or none if it has no point."""
    scale = Scale.of(plot.x if isinstance(plot, LinePlot) else plot.along, entries)
    rows = sort_into_panels(plot, entries, scale)
    if not rows:
        return {}
    titles = [title for title in plot.panels if any(title in row for row in rows.values())]
    if missing := [title for title in plot.panels if title not in titles]:
        notes = [*notes, f"Not computed: {'; '.join(missing)}."]
    grid = [[(row, title) for title in titles] for row in rows]
    if isinstance(plot, BarPlot):
        grid = [[place] for line in grid for place in line]
    panels = [panel for row in rows.values() for panel in row.values()]
    painter = _Painter.of(plot, scale, panels)
    points = [point for panel in panels for own in panel.values() for point in own]
    legend = painter.legend(points, seeds)

    width = WIDTH if len(titles) > 1 or isinstance(plot, BarPlot) else 4.6
    vertical = plot.y if isinstance(plot, LinePlot) else plot.axes[1]
    panel_height = 1.25 if len(grid) > 1 else 1.6 if len(grid[0]) > 2 else 2.2
    sides = ["\n".join(filter(None, [wrapped(line[0][0], panel_height + 0.3), vertical])) for line in grid]
    left = _TICKS + 0.14 + LINE * max(len(side.splitlines()) for side in sides)
    gap = 0.14 if vertical else _TICKS
    panel_width = (width - left - 0.12 + gap) / len(grid[0]) - gap
    across = max(1, min(len(legend), int(width / (0.45 + 0.9 * LETTER * max(map(len, legend))))))
    below = _BOTTOM + 0.1 + 1.2 * LINE * -(-len(legend) // across)
    height = _TOP + len(grid) * (panel_height + _GAP) - _GAP + below
    notes = [*flaw_notes(reading for point in points for reading in point.readings), *notes]
    with canvas(name, width, height, notes) as (figure, files):
        margins = {"left": left / width, "right": 1 - 0.12 / width, "top": 1 - _TOP / height, "bottom": below / height}
        margins |= {"wspace": gap / panel_width, "hspace": _GAP / panel_height}
        shared = {"sharex": isinstance(plot, ScatterPlot), "sharey": bool(vertical) or "col"}
        axes = figure.subplots(len(grid), len(grid[0]), squeeze=False, gridspec_kw=margins, **shared)
        for line, own_axes, side in zip(grid, axes, sides, strict=True):
            for own, (row, title) in zip(own_axes, line, strict=True):
                painter.paint(own, rows[row].get(title, {}), panel_width)
                own.set_title(wrapped(title, panel_width + gap), pad=3)
            own_axes[0].set_ylabel(side)
        for own in axes[-1]:
            # Rounding would fill panels whose figures are all 0.
            if all(abs(other.dataLim.intervaly).max() < 1e-6 for other in own.get_shared_y_axes().get_siblings(own)):
                own.set_ylim(-0.05, 1.05)
            own.set_xlabel(words.heading(plot.x) if isinstance(plot, LinePlot) else plot.axes[0], labelpad=2)
        labels = [wrapped(label, 100) for label in legend]
        figure.legend(list(legend.values()), labels, loc="lower center", ncols=across, columnspacing=1.2, borderpad=0)
    return files


@dataclass(frozen=True)
class _Painter:
    plot: LinePlot | ScatterPlot
    scale: Scale
    colours: Mapping[str, str]
    """By a series' name."""
    labels: Sequence[str]
    """Of the metrics that share a panel."""

    @classmethod
    def of(cls, plot: LinePlot | ScatterPlot, scale: Scale, panels: Sequence[Panel]) -> "_Painter":
        roles = {name: own[0].entry.role for panel in panels for (name, _), own in panel.items()}
        free = cycle(_COLOURS)
        colours = {name: _GREYS.get(role) or next(free) for name, role in roles.items()}
        return cls(plot, scale, colours, list(dict.fromkeys(label for panel in panels for _, label in panel)))

    def paint(self, axes: Any, panel: Panel, width: float) -> None:
        from matplotlib.ticker import MaxNLocator

        for (name, label), points in panel.items():
            ordered = sorted(points, key=lambda point: point.step or 0)
            if isinstance(self.plot, ScatterPlot):
                self._scatter(axes, name, label, ordered)
            elif ordered[0].step is None:
                self._level(axes, name, label, ordered[0].readings[0])
            elif isinstance(self.plot, BarPlot):
                self._bars(axes, name, label, ordered)
            else:
                self._line(axes, name, label, ordered)
        # From 0, so that a small difference does not fill the panel.
        axes.update_datalim([(0, 0)])
        axes.autoscale_view()
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.tick_params(length=2, pad=2, labelbottom=True)
        axes.grid(axis="y", color="#e8e8e8", linewidth=0.5)
        axes.set_axisbelow(True)
        if isinstance(self.plot, ScatterPlot):
            axes.xaxis.set_major_locator(MaxNLocator(3 if width < 2 else 6, steps=[1, 2, 5, 10]))
        else:
            self._ticks(axes, width)
        if not panel:
            axes.text(0.5, 0.5, "Not computed", transform=axes.transAxes, ha="center", color="#777")

    def legend(self, points: Sequence[Point], seeds: int) -> dict[str, Any]:
        from matplotlib.lines import Line2D
        from matplotlib.patches import Patch

        def key(name: str, label: str) -> Any:
            look = self._look(name, label)
            if isinstance(self.plot, BarPlot):
                return Patch(**look)
            if isinstance(self.plot, ScatterPlot):
                return Line2D([], [], **look | ({"marker": "", "linewidth": 4} if name else {"linestyle": ""}))
            return Line2D([], [], **look)

        keys = {name: key(name, self.labels[0]) for name in self.colours}
        keys |= {label: key("", label) for label in self.labels if label}
        if isinstance(self.plot, ScatterPlot) and len(self.scale.values) > 1:
            for step in (0, len(self.scale.values) - 1):
                text = f"{words.heading(self.scale.key)} {self.scale.texts[step]}"
                keys[text] = Line2D([], [], color="#777", marker="o", markersize=self._size(step), linestyle="")
        if any(point.entry.collapsed for point in points):
            keys["Collapsed"] = Line2D([], [], **_CROSS)
        spread = f"± SD of {seeds} seeds" if seeds > 1 else "95% interval"
        if any(each.low is not None or each.sd is not None for point in points for each in point.readings):
            keys[spread] = Line2D([], [], color="#777", marker="|", markersize=8, linestyle="")
        return keys

    def _look(self, name: str, label: str) -> dict[str, Any]:
        """Without a name, that of the legend's key for the label."""
        colour, place = self.colours.get(name, "#777"), self.labels.index(label)
        if isinstance(self.plot, BarPlot):
            hatch = _HATCHES[place % len(_HATCHES)]
            return {"facecolor": "white" if hatch else colour, "edgecolor": colour, "hatch": hatch, "linewidth": 0.6}
        look = {"color": colour, "linewidth": 1, "markersize": 3.5, "markeredgewidth": 0.8}
        if isinstance(self.plot, ScatterPlot):
            marker = _MARKERS[place % len(_MARKERS)]
            return look | {"marker": marker, "markersize": 5, "markerfacecolor": "white" if place % 2 else colour}
        marker = _MARKERS[list(self.colours).index(name) % len(_MARKERS)] if name else ""
        face = "white" if place % 2 else colour
        return look | {"marker": marker, "linestyle": _DASHES[place % len(_DASHES)], "markerfacecolor": face}

    def _line(self, axes: Any, name: str, label: str, points: Sequence[Point]) -> None:
        # Side by side, so that methods with the same value do not hide each other.
        shift = (list(self.colours).index(name) - (len(self.colours) - 1) / 2) * min(0.02, 0.1 / len(self.colours))
        xs = [self.scale.places[point.step or 0] + shift for point in points]
        axes.plot(xs, [self._value(point.readings[0]) for point in points], **self._look(name, label))
        self._annotate(axes, xs, points, self.colours[name])

    def _level(self, axes: Any, name: str, label: str, reading: Reading) -> None:
        dashes = _DASHES[self.labels.index(label) % len(_DASHES)]
        axes.axhline(self._value(reading), color=self.colours[name], linewidth=1, linestyle=dashes)
        axes.axhspan(*self._range(reading), color=self.colours[name], alpha=0.1, linewidth=0)
        if reading.flaws:
            axes.annotate(words.MEANINGLESS, (-0.09, self._value(reading)), (0, 2), textcoords="offset points", size=7)

    def _bars(self, axes: Any, name: str, label: str, points: Sequence[Point]) -> None:
        width = 0.86 / (len(self.colours) * len(self.labels))
        place = list(self.colours).index(name) * len(self.labels) + self.labels.index(label)
        xs = [(point.step or 0) - 0.43 + (place + 0.5) * width for point in points]
        axes.bar(xs, [self._value(point.readings[0]) for point in points], 0.85 * width, **self._look(name, label))
        self._annotate(axes, xs, points, "black")

    def _scatter(self, axes: Any, name: str, label: str, points: Sequence[Point]) -> None:
        xs, ys = ([self._value(point.readings[axis]) for point in points] for axis in (0, 1))
        look, colour = self._look(name, label), self.colours[name]
        axes.plot(xs, ys, color=colour, linewidth=0.7, alpha=0.6)
        for x, y, point in zip(xs, ys, points, strict=True):
            axes.plot(x, y, **look | {"markersize": self._size(point.step)}, zorder=3)
        ends = zip(*(self._range(point.readings[0]) for point in points), strict=True)
        axes.hlines(ys, *ends, color=colour, linewidth=0.5, alpha=0.5)
        self._annotate(axes, xs, points, colour)

    def _annotate(self, axes: Any, xs: Sequence[float], points: Sequence[Point], colour: str) -> None:
        """The vertical intervals, and the marks of a collapsed model and of a figure that means nothing."""
        ends = zip(*(self._range(point.readings[-1]) for point in points), strict=True)
        axes.vlines(xs, *ends, color=colour, linewidth=0.6, alpha=0.7, zorder=2)
        for x, point in zip(xs, points, strict=True):
            spot = x, self._value(point.readings[-1])
            if point.entry.collapsed:
                axes.plot(*spot, **_CROSS, zorder=4, clip_on=False)
            if any(reading.flaws for reading in point.readings):
                axes.annotate(words.MEANINGLESS, spot, (2, 2), textcoords="offset points", size=7)

    def _ticks(self, axes: Any, width: float) -> None:
        count = len(self.scale.values)
        if isinstance(self.plot, BarPlot):
            axes.set_xlim(-0.5, count - 0.5)
            places, unit = list(map(float, range(count))), width / count
        else:
            axes.set_xlim(-0.1, 1.1)
            places, unit = self.scale.places, width / 1.2
        room = 0.9 * LETTER * (1 + max(map(len, self.scale.texts))) / unit
        ticks: dict[float, str] = {}
        for place, text in zip(places, self.scale.texts, strict=True):
            is_clear = all(place - earlier >= room for earlier, shown in ticks.items() if shown)
            ticks[place] = wrapped(text, 100) if is_clear else ""
        axes.set_xticks(list(ticks), list(ticks.values()))

    def _size(self, step: int | None) -> float:
        count = len(self.scale.values)
        return 5 if step is None or count < 2 else 2.5 + 4 * step / (count - 1)

    def _value(self, reading: Reading) -> float:
        return reading.value * (100 if self.plot.percent else 1)

    def _range(self, reading: Reading) -> tuple[float, float]:
        low = reading.value - (reading.sd or 0) if reading.low is None else reading.low
        high = reading.value + (reading.sd or 0) if reading.high is None else reading.high
        return (100 * low, 100 * high) if self.plot.percent else (low, high)
