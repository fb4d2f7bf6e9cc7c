"""The folder `paper/`. Its index says which files are ours, since a user may have a folder of that name."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from vestige.core.errors import require, some
from vestige.core.files import File, atomically, read_finished, sha256_of, write_json
from vestige.evaluation.benchmark import Benchmark
from vestige.job.schema import Job
from vestige.results.paper.sheets import Sheet
from vestige.results.summary import as_json, from_json
from vestige.store.paths import StorePath

PAPER, INDEX, FORMAT = "paper", "index.json", 1
_SUFFIXES = (".csv", ".tex", ".svg", ".pdf")


@dataclass(frozen=True)
class Part:
    """A finished table or figure."""

    name: str
    caption: str
    files: Mapping[str, bytes]
    """By suffix."""
    sheet: Sheet | None
    subjects: Sequence[str]
    """Those whose questions or answers it quotes."""


@dataclass(frozen=True)
class MainTable:
    name: str
    caption: str
    sheet: Sheet


@dataclass(frozen=True)
class Paper:
    parts: Sequence[Part] = ()
    main: Sequence[MainTable] = ()
    """Each benchmark's."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, by name."""


@dataclass(frozen=True)
class Index:
    format: int
    files: Mapping[str, str]
    """Each one's SHA-256."""
    captions: Mapping[str, str]
    left_out: Mapping[str, str]
    quotes: Mapping[str, Sequence[str]]
    """By file, the subjects whom it quotes."""
    main: Sequence[MainTable]


def read_index(results: Path) -> Index | None:
    return _index_in(results / PAPER / INDEX)


def paper_files(results: Path, with_quotes: bool) -> list[Path]:
    """The index counts as a quote, since it names those who are quoted."""
    if not (index := read_index(results)):
        return []
    names = [*index.files, INDEX] if with_quotes else [name for name in index.files if name not in index.quotes]
    return [results / PAPER / name for name in names]


def paper_folders(job: Job) -> list[str]:
    """`paper`, if the job writes it."""
    return [PAPER] if _labels(job) else []


def require_paper_replaceable(results: Path, job: Job) -> None:
    folder, starts = results / PAPER, tuple(f"{label}-" for label in _labels(job))
    if not starts:
        return
    if folder.is_symlink() or folder.is_file():
        foreign = [folder]
    else:
        ours = _ours(results)
        wanted = (path for path in folder.glob("*") if path.name.startswith(starts) and path.suffix in _SUFFIXES)
        foreign = [path for path in (*wanted, *folder.glob(INDEX)) if path not in ours]
    require(
        not foreign,
        f"The results would replace {some(map(str, sorted(foreign)))}, which Vestige did not write, or which changed "
        "since. Choose another --out.",
    )


def write_paper(paper: Paper, results: Path) -> None:
    """It takes the place of an earlier run's, even if it is empty."""
    folder, earlier = results / PAPER, _ours(results)
    for path in earlier:
        path.unlink()
    if not (paper.parts or paper.left_out):
        if earlier and not any(folder.iterdir()):
            folder.rmdir()
        return
    contents: dict[str, bytes] = {}
    quotes: dict[str, Sequence[str]] = {}
    for part in paper.parts:
        own = {f"{part.name}.{suffix}": content for suffix, content in part.files.items()}
        contents |= own
        quotes |= dict.fromkeys(own, part.subjects) if part.subjects else {}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    index = Index(FORMAT, digests, {p.name: p.caption for p in paper.parts}, paper.left_out, quotes, paper.main)
    folder.mkdir(0o700, exist_ok=True)
    # First, so that a run which is killed here leaves no file that looks like a user's.
    write_json(folder / INDEX, as_json(index), private=True)
    for name, content in contents.items():
        with atomically(folder / name, private=True) as draft:
            draft.write_bytes(content)


def remove_quotes(results: StorePath, is_doomed: Callable[[Collection[str]], bool]) -> int:
    """Removes the files that quote such subjects, and returns their number."""
    folder = results / PAPER
    index = _index_in(folder / INDEX) if not folder.path.is_symlink() and (folder / INDEX).exists() else None
    doomed = [name for name, subjects in index.quotes.items() if is_doomed(subjects)] if index else []
    for name in doomed:
        (folder / name).remove()
    if index and doomed:
        files = {name: each for name, each in index.files.items() if name not in doomed}
        quotes = {name: each for name, each in index.quotes.items() if name not in doomed}
        (folder / INDEX).write(json.dumps(as_json(replace(index, files=files, quotes=quotes))).encode(), private=True)
    return len(doomed)


def _labels(job: Job) -> list[str]:
    return [
        label for label, use in job.benchmarks.items() if type(use.benchmark).plan_paper is not Benchmark.plan_paper
    ]


def _index_in(file: Path | File) -> Index | None:
    try:
        index = from_json(Index, read_finished(file, FORMAT))
    except ValidationError:
        return None
    # Its files are deleted by these names.
    is_plain = all("/" not in name and name.endswith(_SUFFIXES) for name in (*index.files, *index.quotes))
    return index if is_plain else None


def _ours(results: Path) -> list[Path]:
    """The files that are as we wrote them, with the index last."""
    folder = results / PAPER
    if folder.is_symlink() or not (index := read_index(results)):
        return []
    present = [path for name in index.files if (path := folder / name).is_file() and not path.is_symlink()]
    return [*(path for path in present if sha256_of(path) == index.files[path.name]), folder / INDEX]
