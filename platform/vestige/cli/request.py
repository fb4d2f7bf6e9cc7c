"""What `forget` and `audit` share."""

import json
from argparse import Namespace
from typing import Any

from vestige.cli.outcome import print_outcome
from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.workflows.requests import job_for, run_deletion


def run_request(arguments: Namespace, sections: dict[str, Any], *flags: str) -> int:
    who = {flag: words for flag in ("subjects", "mentions") if (words := getattr(arguments, flag))}
    require(
        bool(who) or any(override.startswith("data.forget") for override in arguments.overrides),
        'Say whom it is about: --subjects with ids from the data, or --mentions with a name, such as "Mira Olt".',
    )
    command = ["vestige", arguments.command, arguments.model, arguments.data, *flags]
    command += [word for flag, words in who.items() for word in (f"--{flag}", *words)]
    command += ["--out", str(arguments.out), *["--local"] * arguments.local, *arguments.overrides]
    data = {"path": arguments.data, "forget": who or None}
    with output_to_stderr():
        job = job_for({"name": arguments.command, "data": data, **sections}, arguments.overrides)
        summary = run_deletion(job, arguments.out.expanduser().absolute(), arguments.local, command)
    if arguments.json:
        show(json.dumps(summary))
    else:
        print_outcome(job, summary, command)
    return NOT_FORGOTTEN * (summary["audit"]["verdict"] != "forgotten")
