"""A finished trial's record in the store. It outlives the trial's checkpoint, which a sweep may drop."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vestige.core.digests import digest
from vestige.core.files import make_folder, sha256_of
from vestige.core.identity import identity
from vestige.core.provenance import code_digest
from vestige.core.sections import to_section
from vestige.evaluation.sample_files import first_of_each
from vestige.inference.episodes import TOO_LONG
from vestige.job.plan import Plan
from vestige.results.folder import settings_digest
from vestige.results.schema import RunResult
from vestige.results.summary import NAME, finished_summary, read_summary
from vestige.runtime.context import RunContext
from vestige.store.parts import parts_in, read_part
from vestige.store.paths import StorePath

CURVES = "curves.json"


def record_of(plan: Plan, context: RunContext) -> StorePath:
    job = plan.job
    given = [context.runner(spec).key for spec in plan.given_models]
    helpers = [context.helper(helper).key for helper in plan.helpers]
    data = [each.digest for each in (plan.data, *plan.benchmark_data.values())]
    # The facts that it asks can come from a file, which the settings name only by its path.
    data += [plan.audit.data.digest] if plan.audit else []
    options = [use.section() for use in job.benchmarks.values()] + [to_section(job.audit and job.audit.settings)]
    # Models and data have digests of their own.
    for path in paths_named(options, skipped=("data", "path")):
        files = [path, *sorted(path.rglob("*"))]
        data += [sha256_of(file) for file in files if file.is_file() and file.suffix != ".pyc"]
    code = list(map(identity, job.classes))
    return context.store.trials / digest(code_digest(), settings_digest(job.resolved()), given, helpers, data, code)


def paths_named(value: Any, skipped: tuple[str, ...]) -> Iterator[Path]:
    """The files and folders that settings name, such as a log or a folder of tasks."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in skipped]
    if isinstance(value, list):
        for item in value:
            yield from paths_named(item, skipped)
    elif isinstance(value, str) and value.startswith("/") and len(value) < 4096 and Path(value).exists():
        yield Path(value)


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


def copy_record(record: StorePath, folder: Path) -> RunResult:
    shutil.rmtree(folder, ignore_errors=True)
    make_folder(folder.parent, "the trials' folder")
    shutil.copytree(record.fetch(), folder, ignore=shutil.ignore_patterns(CURVES, ".*"))
    return replace(read_summary(folder), path=str(folder))
