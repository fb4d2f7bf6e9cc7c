"""The table that ends a run."""

from collections.abc import Collection, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_QUIET_WHEN_ZERO = ("/failed_rate", "/empty_rate", "/degenerate_rate", "/unparsed_rate")


def show_estimate(estimate: Mapping[str, Any] | None) -> str:
    if estimate is None:
        return "–"
    interval = "" if estimate["low"] is None else f" [{_number(estimate['low'])}, {_number(estimate['high'])}]"
    return _number(estimate["value"]) + interval


def print_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    # Wider than the terminal, rather than with a number or a key cut short.
    console.width = max(console.width, console.measure(table, options=console.options.update(width=1000)).maximum)
    console.print(table)


def print_summary(summary: Mapping[str, Any], headlines: Collection[str]) -> None:
    models = {name: model["metrics"] for name, model in summary["models"].items()}
    rows = []
    for key in dict.fromkeys(key for metrics in models.values() for key in metrics):
        estimates = [metrics.get(key) for metrics in models.values()]
        known = [estimate for estimate in estimates if estimate]
        is_alarm = key.endswith(_QUIET_WHEN_ZERO)
        if any(each["value"] for each in known) and key.count("/") <= 3 if is_alarm else key in headlines:
            sizes = dict.fromkeys(str(estimate["n"]) for estimate in known)
            rows.append([key, *map(show_estimate, estimates), "/".join(sizes)])
    print_table(["metric [95% interval]", *models, "n"], rows)
    by_reason: dict[str, list[str]] = {}
    for key, reason in summary["not_computed"].items():
        if key in headlines:
            by_reason.setdefault(reason, []).append(key)
    for reason, keys in by_reason.items():
        print(f"Not computed ({reason}): {', '.join(keys)}")


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 0.0005 else f"{value:.3f}"
