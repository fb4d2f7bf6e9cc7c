"""One trial's work, and its record in the store."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

from vestige.core.digests import digest
from vestige.core.errors import InputError, RunError, first_line
from vestige.core.files import make_folder, read_versioned, sha256_of, write_json
from vestige.core.identity import identity
from vestige.core.provenance import code_digest
from vestige.core.secrets import without_password
from vestige.core.sections import to_section
from vestige.evaluation.sample_files import first_of_each
from vestige.inference.episodes import TOO_LONG
from vestige.job.plan import Plan
from vestige.job.schema import Job
from vestige.results.summary import FORMAT, NAME, finished_summary
from vestige.runtime.context import RunContext
from vestige.runtime.executor import TrialEnd
from vestige.store.parts import parts_in, read_part
from vestige.store.paths import StorePath
from vestige.workflows.experiment import run_plan, settings_digest

CURVES = "curves.json"


def record_of(plan: Plan, context: RunContext) -> StorePath:
    """Where the trial's results are kept. They outlive its checkpoint, which a sweep may drop."""
    job = plan.job
    given = [context.runner(spec).key for spec in plan.given_models]
    helpers = [context.helper(helper).key for helper in plan.helpers]
    data = [each.digest for each in (plan.data, *plan.benchmark_data.values())]
    # The facts that it asks can come from a file, which the settings name only by its path.
    data += [plan.audit.data.digest] if plan.audit else []
    data += _files_named(
        [use.section() for use in job.benchmarks.values()] + [to_section(job.audit and job.audit.settings)]
    )
    code = list(map(identity, job.classes))
    return context.store.trials / digest(code_digest(), settings_digest(job.resolved()), given, helpers, data, code)


def _files_named(value: Any, key: str = "") -> list[str]:
    """Digests of the files that options name, such as a log or a folder of tasks. Models and data have their own."""
    if isinstance(value, dict):
        return [each for key, item in value.items() if key != "data" for each in _files_named(item, key)]
    if isinstance(value, list):
        return [each for item in value for each in _files_named(item, key)]
    if not (
        isinstance(value, str)
        and value.startswith("/")
        and key != "path"
        and len(value) < 4096
        and Path(value).exists()
    ):
        return []
    return [
        sha256_of(file)
        for file in [Path(value), *sorted(Path(value).rglob("*"))]
        if file.is_file() and file.suffix != ".pyc"
    ]


def try_trial(job: Job, record: StorePath, beside: int, local: bool) -> TrialEnd:
    """Its error if it failed, which must not stop the others, and its seconds."""
    started, problem = time.monotonic(), None
    try:
        _run_trial(job, record, beside, local)
    except Exception as error:
        kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
        problem = without_password(kind + first_line(error))
    return problem, time.monotonic() - started


def _run_trial(job: Job, record: StorePath, beside: int, local: bool) -> None:
    def build() -> dict[str, Any]:
        curve: list[tuple[str, dict[str, float]]] = []
        summary = run_plan(Plan(job), context, record.path, lambda step, point: curve.append((step, point)))
        write_json(record.path / CURVES, [entry for entry in curve if entry[0] == "unlearn"])
        record.push()
        return summary

    with RunContext(job.store, job.engine, job.resources, local, beside) as context:
        context.store.make_once(record / NAME, "trial", build, lambda: is_finished(record))


def is_finished(record: StorePath) -> bool:
    if finished_summary(record / NAME) is None:
        return False
    try:
        json.loads((record / CURVES).read())
    except (FileNotFoundError, ValueError):
        return False
    return all(read_part(part, ["status"]) is not None for part in parts_in(record / "samples"))


def has_rows_to_retry(record: StorePath) -> bool:
    statuses = {row["status"] for row in first_of_each(record.fetch(), ["status"], 1)}
    return bool(statuses - {"ok", TOO_LONG, "unsupported"})


def copy_record(record: StorePath, folder: Path) -> tuple[dict[str, Any], list[Any]]:
    """Returns the trial's summary and its training curve."""
    shutil.rmtree(folder, ignore_errors=True)
    make_folder(folder.parent, "the trials' folder")
    shutil.copytree(record.fetch(), folder, ignore=shutil.ignore_patterns(CURVES, ".*"))
    return read_versioned(folder / NAME, FORMAT) | {"path": str(folder)}, json.loads((record / CURVES).read())
