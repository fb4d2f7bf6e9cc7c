"""The folder that `vestige build` writes: rows as JSON Lines, beside a record of how they were made."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vestige.files import atomically, read_versioned, write_json

FORMAT = 1
RECORD = "build.meta"
"""JSON, under a name that no search for a folder's tables picks up."""

Rows = Iterable[Mapping[str, Any]]


def write_rows(path: Path, rows: Rows) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write_built(folder: Path, kind: str, files: Mapping[str, Rows], record: Mapping[str, Any]) -> None:
    for name, rows in files.items():
        write_rows(folder / name, rows)
    write_json(folder / RECORD, {"format": FORMAT, "kind": kind, "files": list(files), **record})


def built_files(folder: Path) -> list[Path] | None:
    """The files of rows, if `vestige build` wrote this folder."""
    if not (folder / RECORD).exists():
        return None
    return [folder / name for name in read_versioned(folder / RECORD, FORMAT)["files"]]
