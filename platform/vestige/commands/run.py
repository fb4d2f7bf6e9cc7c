"""`vestige run`"""

import json
import shlex
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from vestige.job.load import load_job
from vestige.job.schema import Job
from vestige.pipeline import run_job
from vestige.results.terminal import print_summary
from vestige.store import default_store


def main(arguments: Namespace) -> None:
    job = load_job(arguments.job, arguments.overrides)
    with redirect_stdout(sys.stderr):
        summary = run_job(job, arguments.out)
    if arguments.json:
        print(json.dumps(summary))
        return

    print_summary(summary, _headlines(job, summary))
    print(f"Results: {summary['path']}")
    if "unlearned" in summary["models"]:
        print(f"Unlearned model: {summary['models']['unlearned']['path']}")
    mlflow = summary["mlflow"]
    if "error" not in mlflow:
        command = "vestige ui" + ("" if job.store == default_store() else f" --store {shlex.quote(job.store)}")
        where = f"shown by `{command}`" if job.store in mlflow["uri"] else f"at {mlflow['uri']}"
        print(f"MLflow: run {mlflow['run_id']}, {where}")


def _headlines(job: Job, summary: dict[str, Any]) -> set[str]:
    shown = set()
    for label, use in job.benchmarks.items():
        metrics = {
            name: {
                key.removeprefix(f"{label}/"): estimate
                for key, estimate in (dict.fromkeys(summary["not_computed"]) | model["metrics"]).items()
                if key.startswith(f"{label}/")
            }
            for name, model in summary["models"].items()
        }
        shown |= {f"{label}/{key}" for key in use.benchmark._headlines(metrics)}
    return shown
