"""The report's pictures, drawn with matplotlib."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from vestige.evaluation.presentation import Chart
from vestige.job.sweep import trial_name
from vestige.metrics.estimates import Measured
from vestige.results.schema import CurvePoint, ModelResult, RunResult, TrialResult, value_of

_MOST_BARS = 24
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
_MARKERS = "osD^vP"
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "font.family": "sans-serif",
}


@dataclass
class Picture:
    title: str
    source: str = ""
    """A data URI. In an image, no label from the data can become part of the page."""


def benchmark_picture(chart: Chart, prefix: str, models: Mapping[str, ModelResult]) -> Picture | None:
    computed = {key for model in models.values() for key in model.metrics}
    keys = {label: prefix + key for label, key in chart.keys.items() if prefix + key in computed}
    if len(keys) > _MOST_BARS:
        last = models.get("unlearned") or next(iter(models.values()))
        order = sorted(keys, key=lambda label: value_of(last.metrics, keys[label]) or 0)
        ends = order[: _MOST_BARS // 2] + order[-_MOST_BARS // 2 :]
        return bars(
            f"{chart.title}: the lowest and highest of {len(keys)}", _series({k: keys[k] for k in ends}, models)
        )
    return bars(chart.title, _series(keys, models)) if keys else None


def bars(title: str, series: Mapping[str, Mapping[str, Measured | None]], limit: float | None = None) -> Picture:
    """`series` has estimates by name and label."""
    labels = list(dict.fromkeys(label for own in series.values() for label in own))
    picture, height = Picture(title), 0.8 / len(series)
    with drawing(picture, 1.1 + len(labels) * (0.14 + 0.16 * len(series))) as axes:
        for number, (name, own) in enumerate(series.items()):
            shown = [(labels.index(label) + number * height, each) for label, each in own.items() if each]
            axes.barh([y for y, _ in shown], [e.value for _, e in shown], height, color=_colour(number), label=name)
            for y, each in shown:
                if each.low is not None:
                    axes.plot([each.low, each.high], [y, y], color="#222", linewidth=1)
                end = max(each.value, each.high or 0, 0)
                axes.annotate(f"{each.value:.2f}", (end, y), (3, 0), textcoords="offset points", va="center", size=8)
        if limit is not None:
            axes.axvline(limit, color=_COLOURS[1], linestyle="--", label="limit")
        axes.set_yticks(
            [n + 0.4 - height / 2 for n in range(len(labels))], [textwrap.fill(each[:60], 20) for each in labels]
        )
        axes.invert_yaxis()
        axes.margins(x=0.12)
    return picture


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The places of the points that no other beats, where the first number is a cost and the second a gain."""
    front: list[int] = []
    for place in sorted(range(len(points)), key=lambda place: (points[place][0], -points[place][1])):
        if not front or points[place][1] > points[front[-1]][1]:
            front.append(place)
    return front


def trade_off(result: RunResult) -> Picture | None:
    sweep = result.sweep
    assert sweep and result.trials
    keys, sign = (sweep.metric, sweep.utility), -1 if sweep.mode == "maximize" else 1

    def point(entry: TrialResult | ModelResult) -> Any:
        return tuple(value_of(entry.metrics, key) for key in keys)

    trials = [(number, trial) for number, trial in enumerate(result.trials, 1) if None not in point(trial)]
    if not trials:
        return None
    sound = [point(trial) for _, trial in trials if not (trial.collapsed or trial.stopped_at)]
    picture = Picture("Forgetting against utility, by trial")
    with drawing(picture, 4.2) as axes:
        front = [sound[place] for place in pareto_front([(sign * x, y) for x, y in sound])]
        axes.plot([x for x, _ in front], [y for _, y in front], color="#888", linestyle="--", label="Pareto front")
        groups: dict[str, list[Any]] = {}
        for _, trial in trials:
            name = "stopped" if trial.stopped_at else trial.params.get("unlearn.method", "trial")
            name = "collapsed" if trial.collapsed else name
            groups.setdefault(name, []).append(point(trial))
        for place, (name, own) in enumerate(sorted(groups.items(), key=lambda entry: entry[0] == "collapsed")):
            look = {"marker": "x", "color": "#999"} if name == "collapsed" else {"color": _colour(place)}
            axes.scatter(*zip(*own, strict=True), label=name, zorder=3, **look)
        numbers: dict[tuple[float, ...], list[str]] = {}
        for number, trial in trials:
            numbers.setdefault(tuple(round(value, 2) for value in point(trial)), []).append(str(number))
        for spot, own in numbers.items():
            axes.annotate(
                ", ".join(own[:4]) + ("…" if len(own) > 4 else ""), spot, (5, 5), textcoords="offset points", size=8
            )
        for marker, (name, model) in zip("*P^v", result.models.items(), strict=False):
            if None not in point(model):
                axes.scatter(*point(model), marker=marker, color="#222", s=90, label=name)
        axes.set(xlabel=f"{keys[0]} ({'higher' if sign < 0 else 'lower'} is better)", ylabel=keys[1])
        axes.margins(0.08)
    return picture


def strength_curves(result: RunResult, further: Sequence[str]) -> Iterator[Picture]:
    """For each swept number, a line for each combination of the other settings."""
    assert result.sweep and result.trials
    trials = [trial for trial in result.trials if trial.status in ("ok", "screened")]
    keys = dict.fromkeys([result.sweep.metric, result.sweep.utility, *further])
    for setting in dict.fromkeys(key for trial in trials for key in trial.params if key != "seed"):
        if lines := _lines(trials, setting):
            yield from (_curves(setting, key, lines) for key in keys if key and any(key in t.metrics for t in trials))


def training_curves(title: str, keys: Sequence[str], curves: Sequence[CurvePoint]) -> Picture | None:
    if not (known := [key for key in keys if key in curves[-1].metrics]):
        return None
    picture = Picture(title)
    with drawing(picture, 3.4) as axes:
        for place, key in enumerate(known):
            xs, ys = [point.step for point in curves], [value_of(point.metrics, key) for point in curves]
            axes.plot(xs, ys, marker=_MARKERS[place % len(_MARKERS)], color=_colour(place), label=key.partition("/")[2])
        axes.set(xlabel="step")
    return picture


def _lines(trials: Sequence[TrialResult], setting: str) -> dict[str, list[TrialResult]]:
    numbered = [trial for trial in trials if type(trial.params.get(setting)) in (int, float)]
    lines: dict[str, list[TrialResult]] = {}
    for trial in sorted(numbered, key=lambda trial: trial.params[setting]):
        others = {key: value for key, value in trial.params.items() if key != setting}
        lines.setdefault(trial_name(others) if others else "trials", []).append(trial)
    return {name: own for name, own in lines.items() if len(own) > 1}


def _curves(setting: str, key: str, lines: Mapping[str, list[TrialResult]]) -> Picture:
    picture = Picture(f"{key}, by {setting}")
    with drawing(picture, 3.2 + 0.1 * len(lines)) as axes:
        for place, (name, own) in enumerate(lines.items()):
            xs, ys = [trial.params[setting] for trial in own], [value_of(trial.metrics, key) for trial in own]
            axes.plot(xs, ys, marker=_MARKERS[place % len(_MARKERS)], color=_colour(place), label=name)
        ticks = sorted({trial.params[setting] for own in lines.values() for trial in own})
        axes.set(xlabel=setting, ylabel=key, xscale="log" if 0 < 8 * ticks[0] <= ticks[-1] else "linear")
        axes.minorticks_off()
        ticks = ticks[:: -(-len(ticks) // 6)]
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    return picture


def _series(keys: Mapping[str, str], models: Mapping[str, ModelResult]) -> dict[str, dict[str, Measured | None]]:
    return {name: {label: model.metrics.get(key) for label, key in keys.items()} for name, model in models.items()}


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


@contextmanager
def drawing(picture: Picture, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    # The browser draws the text, so a glyph that matplotlib's font lacks is no fault.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(4.8, height), layout="constrained")
        axes = figure.subplots()
        yield axes
        widest = max(map(len, axes.get_legend_handles_labels()[1]), default=1)
        figure.legend(loc="outside lower center", ncols=max(1, min(4, 56 // (widest + 6))))
        drawn = io.BytesIO()
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    picture.source = "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()
