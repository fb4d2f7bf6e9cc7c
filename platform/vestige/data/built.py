"""The folder that `vestige build` writes: rows as JSON Lines, beside a record of how they were made."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from vestige.core.files import atomically, read_versioned, write_json

FORMAT = 1
RECORD = "build.meta"
"""JSON, under a name that no search for a folder's tables picks up."""

Rows = Iterable[Mapping[str, Any]]


def write_rows(path: Path, rows: Rows) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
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


def read_built(folder: Path) -> dict[str, Any] | None:
    """The record, if `vestige build` wrote this folder."""
    return read_versioned(folder / RECORD, FORMAT) if (folder / RECORD).exists() else None


def built_files(folder: Path) -> list[Path] | None:
    record = read_built(folder)
    return None if record is None else [folder / name for name in record["files"]]
