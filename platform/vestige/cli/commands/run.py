"""`vestige run`"""

import json
from argparse import Namespace

from vestige.cli.outcome import print_outcome
from vestige.cli.parser import NOT_FORGOTTEN
from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.job.load import load_job
from vestige.job.shipped import offering_the_small_job
from vestige.job.sweep import first_job
from vestige.results.summary import as_json
from vestige.runtime.settings import where_to_run
from vestige.workflows.pipeline import run_job


def main(arguments: Namespace) -> int:
    work = load_job(arguments.job, arguments.overrides)
    job = first_job(work)
    require(bool(job.audit) or not arguments.require_forgotten, "--require-forgotten needs an audit in the job.")
    with output_to_stderr(), offering_the_small_job(arguments.job):
        result = run_job(work, arguments.out, where_to_run(arguments.local, arguments.ray))
    if arguments.json:
        show(json.dumps(as_json(result)))
    else:
        print_outcome(job, result)
    return NOT_FORGOTTEN if arguments.require_forgotten and result.verdict != "forgotten" else 0
