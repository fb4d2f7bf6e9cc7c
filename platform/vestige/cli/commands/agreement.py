"""`vestige agreement`"""

import json
from argparse import Namespace
from pathlib import Path

from vestige.core.console import output_to_stderr, show, warn
from vestige.core.locations import resolve
from vestige.results.terminal import print_table
from vestige.workflows.judging import check_judge


def main(arguments: Namespace) -> None:
    with output_to_stderr():
        found = check_judge(
            arguments.file, arguments.judge and resolve(arguments.judge, Path.cwd(), may_be_hub_id=True)
        )
    if found["failed"]:
        warn(f"The judge failed on {found['failed']} rows, which are in no figure.")
    if arguments.json:
        show(json.dumps(found))
        return
    rows = [["by", "n", "agreement", "misses", "false alarms", "Cohen's κ"]]
    for unit, own in (("fact", found["facts"]), ("answer", found["answers"])):
        kappa = "–" if own["kappa"] is None else f"{own['kappa']:.2f}"
        rows.append(
            [unit, str(own["n"]), f"{own['agreement']:.1%}", str(own["misses"]), str(own["false_alarms"]), kappa]
        )
    print_table(rows)
