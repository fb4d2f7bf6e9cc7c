"""`vestige run`"""

import json
import shlex
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from vestige.errors import require
from vestige.job.load import load_job
from vestige.job.schema import Job
from vestige.pipeline import run_job
from vestige.results.terminal import print_summary
from vestige.store import default_store

NOT_FORGOTTEN = 3


def main(arguments: Namespace) -> int:
    job = load_job(arguments.job, arguments.overrides)
    require(bool(job.audit) or not arguments.require_forgotten, "--require-forgotten needs an audit in the job.")
    with redirect_stdout(sys.stderr):
        summary = run_job(job, arguments.out)
    chosen = _chosen(summary)
    if arguments.json:
        print(json.dumps(summary))
    else:
        print_summary(job, summary)
        _print_places(job, summary, chosen.get("path"))
    return NOT_FORGOTTEN * (arguments.require_forgotten and (chosen.get("audit") or {}).get("verdict") != "forgotten")


def _chosen(summary: dict[str, Any]) -> dict[str, Any]:
    """The unlearned model, or a sweep's best, with its audit."""
    if "trials" in summary:
        return {} if summary["sweep"]["best"] is None else summary["trials"][summary["sweep"]["best"]]
    return {**summary["models"].get("unlearned", {}), "audit": summary.get("audit")}


def _print_places(job: Job, summary: dict[str, Any], model: str | None) -> None:
    print(f"Results: {summary['path']}\nReport: {summary['path']}/report.html")
    if model:
        print(f"Unlearned model: {model}")
    mlflow = summary["mlflow"]
    if "error" not in mlflow:
        command = "vestige ui" + ("" if job.store == default_store() else f" --store {shlex.quote(job.store)}")
        is_the_stores = job.store.removeprefix("s3://") in mlflow["uri"]
        print(
            f"MLflow: run {mlflow['run_id']}, " + (f"shown by `{command}`" if is_the_stores else f"at {mlflow['uri']}")
        )
