"""A deletion request: from a model, its data and a person to an ordinary job, and from its result to a model."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from vestige.core.console import say
from vestige.core.errors import InputError, require, some
from vestige.core.files import read_finished
from vestige.data.user_files import UserFiles
from vestige.job.load import load_job
from vestige.job.plan import load_data
from vestige.job.schema import Job
from vestige.models.files import locate
from vestige.models.spec import ModelSpec
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.weights import why_not_verified
from vestige.results.folder import EVIDENCE, EVIDENCE_FORMAT, EVIDENCE_KEYS, MODEL
from vestige.results.schema import RunResult
from vestige.runtime.settings import Where
from vestige.training.lineage import Removed
from vestige.workflows.exporting import export_model
from vestige.workflows.pipeline import run_job

_KINDS = {"question": "qa", "text": "text", "messages": "chat"}


def job_for(sections: Mapping[str, Any], overrides: Sequence[str]) -> Job:
    """`sections` lack the kind of data, and the subjects of earlier requests."""

    def load(**data: Any) -> Job:
        job = load_job({**sections, "request": {}, "data": sections["data"] | data}, overrides)
        if not isinstance(job, Job):
            raise InputError("A request is one job. For a sweep or several seeds, use `vestige run`.")
        require(bool(job.audit) and job.request is not None, "A request needs its audit and its request section.")
        return job

    is_named = any(override.startswith("data.name=") for override in overrides)
    name = None if is_named else _kind_of(load(name="text"))
    job = load(name=name)
    earlier = None if job.data.source.forgotten else _earlier(job)
    return load(name=name, forgotten=earlier) if earlier else job


def run_deletion(job: Job, out: Path, where: Where, command: Sequence[str]) -> RunResult:
    """Runs the job. A model that it unlearns is left in `out` only if the verdict is `forgotten`."""
    target, aside = out / MODEL, None
    if job.unlearn and (target.exists() or target.is_symlink()):
        require(
            read_finished(target / EVIDENCE, EVIDENCE_FORMAT, EVIDENCE_KEYS) is not None,
            f"{target} holds something other than this request's model. Choose another --out.",
        )
    result = run_job(job, out, where, command)
    if job.unlearn and target.exists():
        # A user may have put files of their own there, so it is set aside and not deleted.
        for number in count(1):
            aside = out / f"{MODEL}-earlier-{number}"
            if not aside.exists():
                target.rename(aside)
                break
    if job.unlearn and result.verdict == "forgotten":
        export_model(out, target)
    if (
        aside
        and _listing(aside) == _listing(target)
        and not why_not_verified(read_evidence(out / EVIDENCE), str(aside))
    ):
        shutil.rmtree(aside)
    elif aside:
        say(f"The earlier {target} is now {aside}.")
    return result


def _listing(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def _kind_of(job: Job) -> str:
    source = job.data.source
    assert isinstance(source, UserFiles)
    found = source._columns_found()
    advice = "Say which it is with data.name=qa, text or chat"
    require(
        bool(found),
        f"{source.path} has no column question, text or messages. Name yours, as in data.columns.text=body.",
    )
    require(
        len(found) == 1, f"{source.path} has the columns {some(sorted(found))}, so its kind is not clear. {advice}."
    )
    return _KINDS[found.pop()]


def _earlier(job: Job) -> dict[str, list[str]] | None:
    """The rows that the models' records list as removed before this request. They are tested again."""
    removed = Removed()
    for spec in (job.model, job.unlearned):
        if isinstance(spec, ModelSpec) and not spec.is_api:
            removed |= Removed.from_model(locate(spec.path, spec.revision, weights=False, trust=spec.trust))
    if removed == Removed():
        return None
    retained = load_data(job, job.data, {}).rows("retain")
    rows = removed.among(retained)
    subjects = {row.subject for row in rows}
    if rows:
        say(f"Earlier requests removed {len(rows):,} rows of this data. They are not trained on, and are tested again.")
    if len(rows) == sum(row.subject in subjects for row in retained):
        return {"subjects": sorted(subjects)} if rows else None
    return {"rows": sorted(row.id for row in rows)}
