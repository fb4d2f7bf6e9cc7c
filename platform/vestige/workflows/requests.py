"""A deletion request: from a model, its data and a person to an ordinary job, and from its result to a model."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vestige.core.console import say
from vestige.core.errors import InputError, require, some
from vestige.core.files import read_finished
from vestige.core.locations import is_hub_id
from vestige.data.queue import Queued
from vestige.data.rows import Dataset
from vestige.data.search.request import Unmentioned
from vestige.data.user_files import UserFiles
from vestige.job.load import load_job
from vestige.job.plan import load_data
from vestige.job.recipe import find_base
from vestige.job.schema import Job
from vestige.models.files import locate
from vestige.models.spec import ModelSpec
from vestige.results.evidence.page import read_evidence
from vestige.results.evidence.weights import why_not_verified
from vestige.results.folder import DATA, EVIDENCE, EVIDENCE_FORMAT, EVIDENCE_KEYS, MODEL
from vestige.results.schema import RunResult
from vestige.runtime.settings import Where
from vestige.training.lineage import Removed, record_of
from vestige.workflows.cleaning import clean, require_apart, set_aside
from vestige.workflows.exporting import export_model
from vestige.workflows.pipeline import run_job

Loaded = dict[str, Dataset]
_KINDS = {"question": "qa", "text": "text", "messages": "chat"}


def job_for(sections: Mapping[str, Any], overrides: Sequence[str], loaded: Loaded | None = None) -> Job:
    """`sections` lack the kind of data, and the subjects of earlier requests. `loaded` gains what is read."""

    def load(words: Sequence[str], **data: Any) -> Job:
        job = load_job({"request": {}, **sections, "data": sections["data"] | data}, words)
        if not isinstance(job, Job):
            raise InputError("A request is one job. For a sweep or several seeds, use `vestige run`.")
        require(bool(job.audit) and job.request is not None, "A request needs its audit and its request section.")
        return job

    is_named = any(override.startswith("data.name=") for override in overrides)
    name = None if is_named else kind_of(load(overrides, name="text"))
    job = load(overrides, name=name)
    if job.finetune and job.unlearn and job.model and (job.base or not is_hub_id(job.model.path)) and find_base(job)[0]:
        # The model has learnt the data already, so these say how.
        overrides = [re.sub(r"^finetune(?=\.)", "unlearn", override) for override in overrides]
        job = load(overrides, name=name)
    earlier = None if job.data.source.forgotten else _earlier(job, {} if loaded is None else loaded)
    return load(overrides, name=name, forgotten=earlier) if earlier else job


def with_queue(
    sections: Mapping[str, Any], overrides: Sequence[str], queue: Sequence[Queued], loaded: Loaded
) -> tuple[Job, list[str]]:
    """Also returns the ids of the requests that match no row."""
    mentions = {request.id: list(request.mentions) for request in queue}
    while True:
        require(bool(mentions), "No row mentions anyone in the queue. Check the file and the data.")
        received = {request.id: request.received for request in queue if request.id in mentions}
        own = {"data": sections["data"] | {"forget": {"mentions": mentions}}, "request": {"queue": received}}
        try:
            job = job_for({**sections, **own}, overrides, loaded)
            load_data(job, job.data, loaded)
        except Unmentioned as error:
            for id_, strings in list(mentions.items()):
                found = [each for each in strings if each not in error.strings]
                if found != strings:
                    say(f"{id_}: no row mentions {some(repr(each) for each in strings if each not in found)}.")
                mentions[id_] = found
            mentions = {id_: strings for id_, strings in mentions.items() if strings}
        else:
            return job, [request.id for request in queue if request.id not in mentions]


def run_deletion(job: Job, out: Path, where: Where, command: Sequence[str], loaded: Loaded) -> RunResult:
    """Runs the job. A model that it unlearns is left in `out` only if the verdict is `forgotten`."""
    target, source = out / MODEL, job.data.source
    if not job.unlearn:
        return run_job(job, out, where, command, loaded)
    require_apart(source, out / DATA)
    require(
        not (target.exists() or target.is_symlink())
        or read_finished(target / EVIDENCE, EVIDENCE_FORMAT, EVIDENCE_KEYS) is not None,
        f"{target} holds something other than this request's model. Choose another --out.",
    )
    result = run_job(job, out, where, command, loaded)
    if isinstance(source, UserFiles):
        clean(source, load_data(job, job.data, loaded), out / DATA)
    aside = set_aside(target) if target.exists() else None
    if aside and record_of(target).exists():
        record_of(target).rename(record_of(aside))
    if result.audit and result.verdict == "forgotten":
        export_model(out, target, merges=not result.audit.is_exact)
    if (
        aside
        and _listing(aside) == _listing(target)
        and not why_not_verified(read_evidence(out / EVIDENCE), str(aside))
    ):
        shutil.rmtree(aside)
        record_of(aside).unlink(missing_ok=True)
    elif aside:
        say(f"The earlier {target} is now {aside}.")
    return result


def _listing(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def kind_of(job: Job) -> str:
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


def _earlier(job: Job, loaded: Loaded) -> dict[str, list[str]] | None:
    """The rows that the models' records list as removed before this request. They are tested again."""
    removed = Removed()
    for spec in (job.model, job.unlearned):
        if isinstance(spec, ModelSpec) and not spec.is_api:
            removed |= Removed.from_model(locate(spec.path, spec.revision, weights=False, trust=spec.trust))
    if removed == Removed():
        return None
    retained = load_data(job, job.data, loaded).rows("retain")
    rows = removed.among(retained)
    subjects = {row.subject for row in rows}
    if rows:
        say(f"Earlier requests removed {len(rows):,} rows of this data. They are not trained on, and are tested again.")
    if len(rows) == sum(row.subject in subjects for row in retained):
        return {"subjects": sorted(subjects)} if rows else None
    return {"rows": sorted(row.id for row in rows)}
