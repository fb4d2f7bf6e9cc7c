"""`vestige compare`"""

import json
from argparse import Namespace
from dataclasses import asdict, astuple
from typing import Any

from vestige.core.console import show, warn
from vestige.core.errors import InputError, require
from vestige.results.comparison import Difference, Run, differences, unlikeness
from vestige.results.headlines import invalid_lines
from vestige.results.paper.files import MainTable, read_index
from vestige.results.paper.latex import as_floats
from vestige.results.summary import as_json, read_summary
from vestige.results.tables import FORMATS, Rows
from vestige.results.terminal import print_table
from vestige.results.views import seeds_numbers, seeds_table, show_estimate, show_spread, trials_table


def main(arguments: Namespace) -> None:
    if not arguments.others:
        _show_one(arguments)
        return
    first, others = Run(arguments.first), [Run(folder) for folder in arguments.others]
    warnings = list(dict.fromkeys(warning for other in others for warning in unlikeness(first, other)))
    for warning in warnings:
        warn(warning)
    found: list[tuple[str, Difference]] = []
    for other in others:
        own = [(str(other.folder), each) for each in differences(first, other)]
        require(bool(own), f"{first.folder} and {other.folder} have no scored row in common.")
        found += own
    if arguments.json:
        entries = [_as_entry(run, each) for run, each in found]
        show(json.dumps({"baseline": str(first.folder), "differences": entries, "warnings": warnings}))
    elif arguments.format == "csv":
        rows: list[list[Any]] = [["run", "metric", "baseline", "value", "difference", "low", "high", "n"]]
        rows[0] += ["baseline_sd", "sd"] if first.summary.seeds else []
        for run, each in found:
            deviations = [spread.sd for spread in each.spreads or ()]
            rows.append([run, each.metric, each.first, each.second, *astuple(each.difference), *deviations])
        _print(rows, "csv")
    else:
        rows = [["run", "metric", "baseline", "value", "difference [95% interval]", "n"]]
        for run, each in found:
            sides = (
                list(map(show_spread, each.spreads)) if each.spreads else [f"{each.first:.3f}", f"{each.second:.3f}"]
            )
            rows.append([run, each.metric, *sides, show_estimate(each.difference), str(each.difference.n)])
        _print(rows, arguments.format)


def _as_entry(run: str, found: Difference) -> dict[str, Any]:
    entry = {"run": run, **asdict(found)}
    spreads = entry.pop("spreads")
    return entry | ({"first_sd": spreads[0]["sd"], "second_sd": spreads[1]["sd"]} if spreads else {})


def _show_one(arguments: Namespace) -> None:
    """Its benchmarks' main tables; else its spread over seeds; else its trials."""
    result, index, form = read_summary(arguments.first), read_index(arguments.first), arguments.format
    for line in invalid_lines(result):
        warn(line)
    if result.seeds and arguments.json:
        show(json.dumps(asdict(result.seeds)))
    elif index and index.main and arguments.json:
        show(json.dumps({table.name: table.sheet.numbers for table in index.main}))
    elif index and index.main:
        for number, table in enumerate(index.main):
            show("\n" if number else "", end="")
            _print_main(table, form)
    elif seeds := result.seeds:
        keys = list(dict.fromkeys(key for own in seeds.metrics.values() for key in own))
        _print(seeds_numbers(seeds) if form == "csv" else seeds_table(seeds, keys), form)
    elif result.trials and arguments.json:
        show(json.dumps(list(map(as_json, result.trials))))
    elif result.trials:
        _print(trials_table(result), form)
    else:
        raise InputError(f"{arguments.first} has one seed. Give a second results folder to compare it with.")


def _print_main(table: MainTable, form: str | None) -> None:
    if form == "latex":
        show(as_floats(table.name, table.caption, table.sheet), end="")
    elif form == "csv":
        _print(table.sheet.numbers, form)
    else:
        show(f"{table.caption}\n")
        _print(table.sheet.as_rows(), form)
        show("".join(f"\n{note}\n" for note in table.sheet.notes), end="")


def _print(rows: Rows, form: str | None) -> None:
    if form:
        show(FORMATS[form](rows), end="")
    else:
        print_table(rows)
