"""`vestige compare`"""

import json
from argparse import Namespace
from typing import Any

from vestige.core.console import show, warn
from vestige.core.errors import require
from vestige.results.comparison import Run, differences, unlikeness
from vestige.results.summary import read_summary
from vestige.results.tables import FORMATS
from vestige.results.terminal import print_table
from vestige.results.views import seeds_numbers, seeds_table, show_estimate, show_spread


def main(arguments: Namespace) -> None:
    if not arguments.others:
        _show_spread(arguments)
        return
    first, others = Run(arguments.first), [Run(folder) for folder in arguments.others]
    warnings = list(dict.fromkeys(warning for other in others for warning in unlikeness(first, other)))
    for warning in warnings:
        warn(warning)
    found = []
    for other in others:
        own = [{"run": str(other.folder), **entry} for entry in differences(first, other)]
        require(bool(own), f"{first.folder} and {other.folder} have no scored row in common.")
        found += own
    if arguments.json:
        show(json.dumps({"baseline": str(first.folder), "differences": found, "warnings": warnings}))
        return
    if arguments.format == "csv":
        rows = [["run", "metric", "baseline", "value", "difference", "low", "high", "n"]]
        rows += [[e["run"], e["metric"], e["first"], e["second"], *e["difference"].values()] for e in found]
        if "seeds" in first.summary:
            spreads = [["baseline_sd", "sd"], *([e["first_sd"], e["second_sd"]] for e in found)]
            rows = [row + own for row, own in zip(rows, spreads, strict=True)]
    else:
        rows = [["run", "metric", "baseline", "value", "difference [95% interval]", "n"]]
        rows += [
            [
                e["run"],
                e["metric"],
                *(_shown(e, side) for side in ("first", "second")),
                show_estimate(e["difference"]),
                str(e["difference"]["n"]),
            ]
            for e in found
        ]
    _print(rows, arguments.format)


def _show_spread(arguments: Namespace) -> None:
    summary = read_summary(arguments.first)
    require("seeds" in summary, f"{arguments.first} has one seed. Give a second results folder to compare it with.")
    if arguments.json:
        show(json.dumps(summary["seeds"]))
        return
    keys = list(dict.fromkeys(key for own in summary["seeds"]["metrics"].values() for key in own))
    _print(seeds_numbers(summary) if arguments.format == "csv" else seeds_table(summary, keys), arguments.format)


def _shown(entry: dict[str, Any], side: str) -> str:
    is_pooled = f"{side}_sd" in entry
    return show_spread({"mean": entry[side], "sd": entry[f"{side}_sd"]}) if is_pooled else f"{entry[side]:.3f}"


def _print(rows: list[list[Any]], form: str | None) -> None:
    if form:
        show(FORMATS[form](rows), end="")
    else:
        print_table(rows)
