"""The folder that `vestige build` writes: rows as JSON Lines, beside a record of how they were made."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vestige.core.errors import require, some
from vestige.core.files import atomically, make_folder, read_finished, read_versioned, sha256_of, write_json
from vestige.store import migrations

FORMAT = 1
RECORD = "build.meta"
"""JSON, under a name that no search for a folder's tables picks up."""

_UNFINISHED = ".build.unfinished"
"""Lists the files that a build under way may have written."""
Rows = Iterable[Mapping[str, Any]]


def write_rows(path: Path, rows: Rows) -> None:
    with atomically(path, private=True) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write_built(
    folder: Path,
    kind: str,
    files: Mapping[str, Rows],
    record: Mapping[str, Any],
    fill: Callable[[Path], None] = lambda _: None,
) -> None:
    """Writes rows by file name, whatever `fill` adds, and last the record, without which the folder is unfinished."""
    (folder / RECORD).unlink(missing_ok=True)
    for name, rows in files.items():
        write_rows(folder / name, rows)
    fill(folder)
    write_json(folder / RECORD, {"format": FORMAT, "kind": kind, "files": list(files), **record})


@contextmanager
def building(folder: Path, kind: str, names: Collection[str]) -> Iterator[None]:
    """Refuses a folder in which one of these files or folders is the user's, and afterwards notes what was written."""
    earlier = read_finished(folder / RECORD, FORMAT, ["kind", "files"]) if (folder / RECORD).is_file() else None
    unfinished = read_finished(folder / _UNFINISHED, FORMAT, ["names"])
    present = dict(_contents(folder, [name for name in names if not (unfinished and name in unfinished["names"])]))
    written = migrations.built_data(earlier, kind, present)["written"] if earlier else {}
    foreign = [name for name, found in present.items() if written.get(name) != found]
    if (folder / RECORD).exists() and not earlier and not unfinished:
        foreign.append(RECORD)
    require(
        not foreign,
        f"The build would replace {some(foreign)} in {folder}, which it did not write, or which changed since. "
        "Choose another --out.",
    )
    make_folder(folder, "the output folder")
    before = dict(_contents(folder, [*names, RECORD]))
    write_json(folder / _UNFINISHED, {"format": FORMAT, "names": [*names]})
    try:
        yield
    except Exception:
        if not unfinished and dict(_contents(folder, [*names, RECORD])) == before:
            (folder / _UNFINISHED).unlink()
        raise
    write_json(
        folder / RECORD, read_versioned(folder / RECORD, FORMAT) | {"written": dict(_contents(folder, names))}, True
    )
    (folder / _UNFINISHED).unlink()


def _contents(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The digest of each file that has one of these names, or lies in a folder that has."""
    for top in (folder / name for name in names):
        for path in sorted(top.rglob("*")) if top.is_dir() and not top.is_symlink() else [top]:
            if path.is_symlink() or path.is_file():
                yield path.relative_to(folder).as_posix(), "link" if path.is_symlink() else sha256_of(path)


def read_built(folder: Path) -> dict[str, Any] | None:
    """The record, if `vestige build` wrote this folder."""
    return read_versioned(folder / RECORD, FORMAT) if (folder / RECORD).exists() else None


def built_files(folder: Path) -> list[Path] | None:
    record = read_built(folder)
    return None if record is None else [folder / name for name in record["files"]]
