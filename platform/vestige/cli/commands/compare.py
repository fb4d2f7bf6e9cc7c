"""`vestige compare`"""

import json
from argparse import Namespace

from vestige.core.console import show, warn
from vestige.core.errors import require
from vestige.results.comparison import Run, differences, unlikeness
from vestige.results.tables import FORMATS
from vestige.results.terminal import print_table
from vestige.results.views import show_estimate


def main(arguments: Namespace) -> None:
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
    else:
        rows = [["run", "metric", "baseline", "value", "difference [95% interval]", "n"]]
        rows += [
            [
                e["run"],
                e["metric"],
                f"{e['first']:.3f}",
                f"{e['second']:.3f}",
                show_estimate(e["difference"]),
                str(e["difference"]["n"]),
            ]
            for e in found
        ]
    if arguments.format:
        show(FORMATS[arguments.format](rows), end="")
    else:
        print_table(rows)
