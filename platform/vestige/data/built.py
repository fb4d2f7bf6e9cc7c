"""The folder that `vestige build` writes: rows as JSON Lines, beside a record of how they were made."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vestige.files import atomically, read_versioned, write_json

FORMAT = 1
RECORD = "build.meta"
"""JSON, under a name that no search for a folder's tables picks up."""


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def write_built(folder: Path, kind: str, rows: Iterable[Mapping[str, Any]], record: Mapping[str, Any]) -> Path:
    path = folder / f"{kind}.jsonl"
    write_rows(path, rows)
    write_json(folder / RECORD, {"format": FORMAT, "kind": kind, "rows": path.name, **record})
    return path


def built_rows(folder: Path) -> Path | None:
    """The file of rows, if `vestige build` wrote this folder."""
    return folder / read_versioned(folder / RECORD, FORMAT)["rows"] if (folder / RECORD).exists() else None
