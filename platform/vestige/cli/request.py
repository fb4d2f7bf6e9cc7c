"""What `forget` and `audit` share."""

import json
from argparse import Namespace
from typing import Any

from vestige.cli.outcome import print_outcome
from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.results.summary import as_json
from vestige.runtime.settings import where_to_run
from vestige.workflows.requests import job_for, run_deletion


def run_request(arguments: Namespace, sections: dict[str, Any], *flags: str) -> int:
    who = {flag: words for flag in ("subjects", "mentions") if (words := getattr(arguments, flag))}
    require(
        bool(who) or any(override.startswith("data.forget") for override in arguments.overrides),
        'Say whom it is about: --subjects with ids from the data, or --mentions with a name, such as "Mira Olt".',
    )
    answers = {flag: words for flag in ("take", "leave") if (words := getattr(arguments, flag))}
    command = ["vestige", arguments.command, arguments.model, arguments.data, *flags]
    for flag, words in (who | answers).items():
        command += [f"--{flag}", *words]
    where = where_to_run(arguments.local, arguments.ray)
    command += ["--out", str(arguments.out), *([] if where == "auto" else [f"--{where}"]), *arguments.overrides]
    data = {"path": arguments.data, "forget": who or None, **answers}
    with output_to_stderr():
        job = job_for({"name": arguments.command, "data": data, **sections}, arguments.overrides)
        result = run_deletion(job, arguments.out.expanduser().absolute(), where, command)
    if arguments.json:
        show(json.dumps(as_json(result)))
    else:
        print_outcome(job, result, command)
    return 0 if result.verdict == "forgotten" else NOT_FORGOTTEN
