"""What a command prints when its job has run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from vestige.core.console import show
from vestige.job.schema import Job
from vestige.results.advice import next_step
from vestige.results.folder import DATA, EVIDENCE_PAGE, MODEL, REPORT
from vestige.results.schema import RunResult
from vestige.results.terminal import print_summary
from vestige.store.layout import default_store


def print_outcome(job: Job, result: RunResult, command: Sequence[str] = ()) -> None:
    """`command` is the `forget` or `audit` that wrote the job."""
    print_summary(job, result)
    folder, model = Path(result.path), result.unlearned_path
    show(f"Results: {folder}\nReport: {folder / REPORT}")
    if result.audit:
        show(f"Evidence, without personal data: {result.shown_folder / EVIDENCE_PAGE}")
    if command and job.unlearn:
        show(
            f"Model: {folder / MODEL}" if (folder / MODEL).exists() else f"No model is given out. The closest: {model}"
        )
        if (folder / DATA).is_dir():
            show(f"The data without the rows that were found: {folder / DATA}")
    elif model and (job.unlearn or job.unlearned):
        show(f"Unlearned model: {model}")
    if (mlflow := result.mlflow) and not mlflow.error:
        viewer = "vestige ui" + ("" if job.store == default_store() else f" --store {shlex.quote(job.store)}")
        is_the_stores = job.store.removeprefix("s3://") in mlflow.uri
        show(f"MLflow: run {mlflow.run_id}, " + (f"shown by `{viewer}`" if is_the_stores else f"at {mlflow.uri}"))
    if result.audit:
        advice = next_step(job, result, command)
        show(f"\nNext: {advice.text}\n  {advice.command}")
