"""The one way by which a result reaches its readers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vestige.core.console import say, warn
from vestige.core.errors import some
from vestige.job.schema import Job
from vestige.results.evidence.content import Attestation, compose_evidence
from vestige.results.evidence.page import write_evidence
from vestige.results.evidence.privacy import Privacy
from vestige.results.folder import REQUESTS
from vestige.results.paper.composing import compose_paper
from vestige.results.paper.files import Paper, paper_files, write_paper
from vestige.results.report.page import write_report
from vestige.results.schema import RunResult
from vestige.results.summary import NAME, write_summary
from vestige.results.tracking.runs import TrackedRun


def publish(
    result: RunResult,
    job: Job,
    run: TrackedRun,
    attestation: Attestation | None = None,
    command: Sequence[str] = (),
    is_trial: bool = False,
) -> RunResult:
    """Writes the evidence, the paper's tables and figures, the report, summary.json and the MLflow run.

    Args:
        result: What the job found. Its folder already holds the samples and job.yaml.
        job: The job, which says how its results are shown.
        run: Its open MLflow run, which this ends.
        attestation: What the evidence needs beside the result, if there is an audit.
        command: The `forget` or `audit` that wrote the job, for the report's advice.
        is_trial: It is a trial, and so is in its sweep's tables and figures and has none of its own.

    Returns:
        The result as summary.json holds it: with its MLflow run, and for a request without names.
    """
    folder = Path(result.path)
    if attestation:
        write_evidence(compose_evidence(result, attestation), folder)
        for id_ in (job.request and job.request.queue) or ():
            write_evidence(compose_evidence(result, attestation, id_), folder / REQUESTS / id_)
    paper = Paper() if is_trial else compose_paper(job, result)
    write_paper(paper, folder)
    write_report(job, result, paper, command)
    if attestation and (job.request is not None or attestation.plan.data.mentions):
        result = _without_names(result, attestation.privacy)
    # Before MLflow, so that the results are whole if that hangs.
    write_summary(result := replace(result, mlflow=run.link))
    run.log_metrics(job, result)
    run.log_files(result)
    # A purge finds quoted answers only in a run that has a summary, which that of all seeds has not.
    run.log_artifacts(paper_files(folder, with_quotes=run.connection.sends_text and not result.seeds))
    run.end()
    if run.link != result.mlflow:
        write_summary(result := replace(result, mlflow=run.link))
    return result


def _without_names(result: RunResult, privacy: Privacy) -> RunResult:
    assert result.audit
    if renamed := [f"{subject} is {shown}" for subject, shown in privacy.ids.items() if shown != subject]:
        say(f"In the evidence, {some(renamed, 10)}.")
    if privacy.without_names(result.path) != result.path:
        warn(f"The folder's name, {result.path}, holds a subject's, and stands in {NAME} and in MLflow.")
    provenance = replace(result.provenance, settings_digest=privacy.keyed(result.provenance.settings_digest))
    return replace(result, audit=privacy.masked(result.audit), provenance=provenance)
