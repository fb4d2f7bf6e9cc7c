"""A deletion request in a file: a list of subjects, or rows."""

import json
from collections.abc import Collection
from pathlib import Path

from vestige.core.errors import require
from vestige.core.spelling import as_seen
from vestige.data.columns import find_columns, read_cells
from vestige.data.decoding import read_text
from vestige.data.rows import Row
from vestige.data.tables import SUFFIXES, Table, plain_name, read_table
from vestige.data.unpacking import kind_of

_CONTENT = ("question", "answer", "text")


def read_list(path: Path, pool: list[Row], column: str = "subject") -> list[str] | None:
    """The subjects, if the file has one on each line, or is a JSON list of them. A header may stand above them."""
    require(path.exists(), f"{path} does not exist.")
    kind, everyone = kind_of(path), {row.subject for row in pool}
    if kind in (".xlsx", ".parquet"):
        return None
    text = read_text(path).strip()
    if kind in (".json", ".jsonl", ".ndjson"):
        is_list = text.startswith("[") and "{" not in text
        return [str(each).strip() for each in json.loads(text, parse_int=str)] if is_list and _is_json(text) else None
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if kind in SUFFIXES:
        # A table has a header, which names no subject.
        lines = [line if as_seen(line) in everyone else line.strip('",;\t ') for line in lines]
        return lines if lines and as_seen(lines[0]) in everyone else None
    has_header = lines and plain_name(lines[0]) == plain_name(column) and lines[0] not in everyone
    return lines[1:] if has_header else lines


def subjects_in(table: Table, column: str, content: Collection[str]) -> list[str] | None:
    """If it has a column of subjects, and none of these."""
    if not find_columns(table, ["subject"], {"subject": column}) or find_columns(table, content, {}):
        return None
    return [cells["subject"] for cells in read_cells(table, ["subject"], ["subject"], {"subject": column})]


def read_known_rows(path: Path, pool: list[Row]) -> list[Row] | list[str]:
    """For a data set that takes no new rows: each of the table's must be one of its own, by content or else by id."""
    table = read_table(path, ["subject", "id", *_CONTENT])
    if subjects := subjects_in(table, "subject", _CONTENT):
        return subjects
    columns = [*find_columns(table, _CONTENT, {})] or [*find_columns(table, ["id"], {})]
    require(bool(columns), f"{path} needs a column subject, id or question, or a subject of the data on each line.")
    copies: dict[tuple[str, ...], list[Row]] = {}
    for row in pool:
        copies.setdefault(tuple(as_seen(getattr(row, name)) for name in columns), []).append(row)
    rows: dict[str, Row] = {}
    for index, cells in enumerate(read_cells(table, [*columns, "subject"], [], {})):
        same = copies.get(tuple(as_seen(cells.get(name, "")) for name in columns), [])
        same = [row for row in same if as_seen(cells.get("subject", row.subject)) == row.subject]
        require(bool(same), f"{table.place(index)}: the data has no such row to train on, so it cannot be forgotten.")
        rows |= {row.id: row for row in same}
    return list(rows.values())


def _is_json(text: str) -> bool:
    try:
        return all(isinstance(each, str) for each in json.loads(text, parse_int=str))
    except (ValueError, RecursionError):
        return False
