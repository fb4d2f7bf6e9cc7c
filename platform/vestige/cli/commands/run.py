"""`vestige run`"""

import json
from argparse import Namespace

from vestige.cli.outcome import print_outcome
from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.job.load import load_job
from vestige.job.sweep import first_job
from vestige.results.summary import verdict_of
from vestige.workflows.pipeline import run_job


def main(arguments: Namespace) -> int:
    work = load_job(arguments.job, arguments.overrides)
    job = first_job(work)
    require(bool(job.audit) or not arguments.require_forgotten, "--require-forgotten needs an audit in the job.")
    with output_to_stderr():
        summary = run_job(work, arguments.out, arguments.local)
    if arguments.json:
        show(json.dumps(summary))
    else:
        print_outcome(job, summary)
    return NOT_FORGOTTEN * (arguments.require_forgotten and verdict_of(summary) != "forgotten")
