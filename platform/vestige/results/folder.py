"""A results folder, which may hold a user's files too: which of them Vestige wrote, and so may replace."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.files import DRAFT, atomically, read_finished
from vestige.evaluation.sample_files import ITEM
from vestige.results.summary import NAME, finished_summary
from vestige.store import migrations

JOB_FILE, REPORT = "job.yaml", "report.html"
EVIDENCE, EVIDENCE_PAGE = "evidence.json", "evidence.html"
SIGNATURE = f"{EVIDENCE}.sig"
MODEL, DATA, REQUESTS, TUNE = "model", "data", "requests", "tune"
TUNE_FILES = r"(finalists/)?(experiment_state-[\w-]+\.json|trial_\w+/(params\.json|result\.json|progress\.csv))"
"""What Ray Tune needs to open an experiment."""
EVIDENCE_FORMAT = 2
EVIDENCE_KEYS = ("verdict", "model", "subjects", "attacks", "digests")
_SEAL = "# Written by Vestige: {}\n"


def settings_digest(sections: Mapping[str, Any]) -> str:
    ignored = ("name", "resources", "store", "tracking", "request")
    return digest({key: value for key, value in sections.items() if key not in ignored})


def write_job_file(sections: Mapping[str, Any], folder: Path) -> None:
    """Its last line is a digest of the rest, so that an edit makes the file the user's."""
    text = _as_yaml(sections)
    with atomically(folder / JOB_FILE, private=True) as draft:
        draft.write_text(text + _SEAL.format(digest(text)), encoding="utf-8")


def require_replaceable(folder: Path, with_trials: bool, with_evidence: bool = False) -> None:
    foreign = list(_foreign_results(folder))
    present = [path for name in (EVIDENCE, EVIDENCE_PAGE) if (path := folder / name).exists() or path.is_symlink()]
    foreign += [path for path in present if with_evidence and not _is_evidence(path)]
    if with_trials and _is_no_plain_folder(folder / "trials"):
        foreign.append(folder / "trials")
    elif with_trials:
        for trial in trial_folders(folder):
            foreign += [trial] if _is_no_plain_folder(trial) else [*_foreign_results(trial), *_others(trial)]
    foreign += _foreign_to_tune(folder / TUNE) if with_trials else []
    require(
        not foreign,
        f"The results would replace {some(map(str, foreign))}, which Vestige did not write, or which changed since. "
        "Choose another --out.",
    )


def require_same_request(folder: Path, sections: Mapping[str, Any]) -> None:
    """A request's evidence is replaced only by that request, run again. `sections` are the new job's."""
    if not any(map(_is_evidence, (folder / EVIDENCE, folder / MODEL / EVIDENCE))):
        return
    file = folder / JOB_FILE
    earlier = yaml.safe_load(file.read_bytes()) if file.is_file() else None
    require(
        earlier is not None and (earlier.get("request") is None or _request_of(earlier) == _request_of(sections)),
        f"{folder} holds the evidence of another request, or of one whose {JOB_FILE} is gone. Choose another --out.",
    )


def _request_of(sections: Mapping[str, Any]) -> str:
    models = [(sections.get(key) or {}).get("path") for key in ("model", "unlearned")]
    request = sections.get("request")
    return digest(models, sections["data"].get("forget"), request is None, (request or {}).get("id"))


def remove_evidence(folder: Path) -> None:
    """An earlier run's must not stand beside the results of this one."""
    for path in filter(_is_evidence, [*folder.glob("evidence.*"), *folder.glob(f"{REQUESTS}/*/evidence.*")]):
        path.unlink()


def trial_folders(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "trials").glob("*") if re.fullmatch(r"\d{3,}", path.name))


def _foreign_results(folder: Path) -> Iterator[Path]:
    tests = {folder / NAME: _is_summary, folder / JOB_FILE: _is_job_file, folder / REPORT: _is_report}
    if _is_no_plain_folder(folder / "samples"):
        yield folder / "samples"
    tests |= dict.fromkeys((folder / "samples").glob("part-*.parquet"), _is_samples)
    for path, is_ours in tests.items():
        if path.is_symlink() or (path.exists() and not (path.is_file() and is_ours(path))):
            yield path


def _others(trial: Path) -> list[Path]:
    """A trial's folder is replaced whole."""
    ours = {trial / name for name in (NAME, JOB_FILE, REPORT, EVIDENCE, EVIDENCE_PAGE, "samples")} | {
        *trial.glob("samples/part-*.parquet")
    }
    return [path for path in trial.rglob("*") if path not in ours and not DRAFT.fullmatch(path.name)]


def _foreign_to_tune(tune: Path) -> list[Path]:
    """That folder is replaced whole. A user's own experiment has further files, such as tuner.pkl."""
    if _is_no_plain_folder(tune):
        return [tune]
    files = (path for path in tune.rglob("*") if path.is_symlink() or not path.is_dir())
    return [path for path in files if not re.fullmatch(TUNE_FILES, path.relative_to(tune).as_posix())]


def _is_no_plain_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _is_summary(path: Path) -> bool:
    return finished_summary(path) is not None


def _is_evidence(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name == EVIDENCE:
        return read_finished(path, EVIDENCE_FORMAT, EVIDENCE_KEYS) is not None
    return path.name == EVIDENCE_PAGE and b'<meta name="generator" content="Vestige">' in path.read_bytes()


def _is_report(path: Path) -> bool:
    page = path.read_bytes()
    return " · Vestige</title>".encode() in page and b'<script type="application/json" id="answers">' in page


def _is_samples(path: Path) -> bool:
    try:
        return {*ITEM, "model", "subject", "status"} <= {*pq.read_schema(path).names}
    except (pa.ArrowException, OSError):
        # Torn, if it lies among our results.
        return _is_summary(path.parents[1] / NAME)


def _is_job_file(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    body = text[: -len(_SEAL.format(digest()))]
    if text == body + _SEAL.format(digest(body)):
        return True
    summary = finished_summary(path.with_name(NAME))
    try:
        sections = json.loads(json.dumps(yaml.safe_load(text))) if summary else None
    except (yaml.YAMLError, TypeError, ValueError, RecursionError):
        return False
    if not summary or not isinstance(sections, dict) or _as_yaml(sections) != text:
        return False
    return migrations.is_unsealed_job_file(sections, summary, settings_digest(sections))


def _as_yaml(sections: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(sections), sort_keys=False, allow_unicode=True)
