"""`vestige run`"""

import json
import shlex
from argparse import Namespace
from typing import Any

from vestige.core.console import output_to_stderr, show
from vestige.core.errors import require
from vestige.job.load import load_job
from vestige.job.schema import Job
from vestige.job.sweep import first_job
from vestige.results.terminal import print_summary
from vestige.store.layout import default_store
from vestige.workflows.pipeline import run_job

NOT_FORGOTTEN = 3


def main(arguments: Namespace) -> int:
    work = load_job(arguments.job, arguments.overrides)
    job = first_job(work)
    require(bool(job.audit) or not arguments.require_forgotten, "--require-forgotten needs an audit in the job.")
    with output_to_stderr():
        summary = run_job(work, arguments.out, arguments.local)
    chosen = _chosen(summary)
    if arguments.json:
        show(json.dumps(summary))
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
    show(f"Results: {summary['path']}\nReport: {summary['path']}/report.html")
    if model:
        show(f"Unlearned model: {model}")
    mlflow = summary["mlflow"]
    if "error" not in mlflow:
        command = "vestige ui" + ("" if job.store == default_store() else f" --store {shlex.quote(job.store)}")
        is_the_stores = job.store.removeprefix("s3://") in mlflow["uri"]
        show(
            f"MLflow: run {mlflow['run_id']}, " + (f"shown by `{command}`" if is_the_stores else f"at {mlflow['uri']}")
        )
