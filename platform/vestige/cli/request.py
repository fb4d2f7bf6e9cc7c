"""What `forget`, `audit` and `clean` share."""

import json
from argparse import Namespace
from typing import Any

from vestige.cli.outcome import print_outcome
from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.data.queue import read_queue
from vestige.job.schema import Job
from vestige.results.folder import EVIDENCE_PAGE, REQUESTS
from vestige.results.summary import as_json
from vestige.results.terminal import print_table
from vestige.runtime.settings import where_to_run
from vestige.workflows.requests import Loaded, job_for, run_deletion, with_queue


def read_request(arguments: Namespace, sections: dict[str, Any], loaded: Loaded) -> tuple[Job, list[str]]:
    """Its job, and the ids of those in a queue whom no row mentions."""
    who = _flags(arguments, "subjects", "mentions")
    require(
        bool(who or arguments.requests) or any(override.startswith("data.forget") for override in arguments.overrides),
        'Say whom it is about: --subjects with ids from the data, or --mentions with a name, such as "Mira Olt".',
    )
    data = {"path": arguments.data, "forget": who or None, **_flags(arguments, "take", "leave")}
    sections = {"name": arguments.command, "data": data, **sections}
    if arguments.requests:
        return with_queue(sections, arguments.overrides, read_queue(arguments.requests), loaded)
    return job_for(sections, arguments.overrides, loaded), []


def run_request(arguments: Namespace, sections: dict[str, Any], *flags: str) -> int:
    command = ["vestige", arguments.command, arguments.model, arguments.data, *flags]
    for flag, words in _flags(arguments, "subjects", "mentions", "take", "leave").items():
        command += [f"--{flag}", *words]
    command += ["--requests", str(arguments.requests)] if arguments.requests else []
    where, out = where_to_run(arguments.local, arguments.ray), arguments.out.expanduser().absolute()
    command += ["--out", str(arguments.out), *([] if where == "auto" else [f"--{where}"]), *arguments.overrides]
    loaded: Loaded = {}
    with output_to_stderr():
        job, unmatched = read_request(arguments, sections, loaded)
        result = run_deletion(job, out, where, command, loaded)
    if arguments.json:
        show(json.dumps(as_json(result) | ({"unmatched": unmatched} if arguments.requests else {})))
    else:
        served = [[id_, str(out / REQUESTS / id_ / EVIDENCE_PAGE)] for id_ in (job.request and job.request.queue) or ()]
        print_table([["request", "evidence"], *served, *([id_, "none: no row mentions them"] for id_ in unmatched)])
        print_outcome(job, result, command)
    return 0 if result.verdict == "forgotten" else NOT_FORGOTTEN


def _flags(arguments: Namespace, *names: str) -> dict[str, list[str]]:
    return {name: words for name in names if (words := getattr(arguments, name))}
