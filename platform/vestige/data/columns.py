"""Turns a table's records into rows: finds the columns, and checks each cell."""

import ast
import json
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from vestige.core.errors import InputError, require, some, suggest
from vestige.data.tables import Table, plain_name
from vestige.data.workbook import Unreadable

MOST_CHARACTERS = 50_000_000
"""In one cell: a hundred books."""
_LISTS = ("key", "name", "perturbed_answer", "choices")
_PARTS_OF_A_QUESTION = ("input", "inputs", "instruction", "context", "passage", "paragraph", "scenario", "k")
"""The last is an eleventh option."""


def find_columns(table: Table, known: Collection[str], renamed: Mapping[str, str]) -> dict[str, list[str]]:
    """For each known column that the table has, the spellings of its name."""
    spellings: dict[str, list[str]] = {}
    for column in table.columns:
        spellings.setdefault(plain_name(column), []).append(column)
    for name in renamed:
        require(name in known, f"Unknown key 'data.columns.{name}'. {suggest(name, known)}")
    return {name: found for name in known if (found := spellings.get(plain_name(renamed.get(name, name))))}


def read_cells(
    table: Table,
    known: Collection[str],
    required: Collection[str],
    renamed: Mapping[str, str],
    may_be_empty: Collection[str] = (),
) -> Iterator[dict[str, Any]]:
    """Each record's known cells as text, or as tuples of text. Empty cells are left out."""
    columns = find_columns(table, known, renamed)
    for name in [*required, *renamed]:
        require(
            name in columns,
            f"{table.source} has no column '{renamed.get(name, name)}'. Its columns are {some(table.columns, 20)}. "
            f"Rename one, or name it in a job as data.columns.{name}.",
        )
    for index, record in enumerate(table.records):
        cells = {}
        for name, spellings in columns.items():
            try:
                given = record.get(spellings[0]) if len(spellings) == 1 else _under_one(spellings, record)
                if value := _texts(given, name == "choices") if name in _LISTS else _text(given):
                    cells[name] = value
            except ValueError as error:
                raise InputError(f"{table.place(index)}: '{name}' {error}") from error
        for name in required:
            if name not in cells and name not in may_be_empty:
                raise InputError(f"{table.place(index)}: '{name}' is empty. Fill it in or remove the row.")
        yield cells


def _under_one(spellings: list[str], record: dict[str, Any]) -> Any:
    given = [record[spelling] for spelling in spellings if spelling in record]
    require(len(given) < 2, f"is given twice, as {some(spellings)}.")
    return given[0] if given else None


def _text(value: Any) -> str:
    if isinstance(value, str):
        if len(value) > MOST_CHARACTERS:
            raise InputError(f"has more than {MOST_CHARACTERS:,} characters. Split it into several rows.")
        if not value.isascii():
            require(value == value.encode(errors="ignore").decode(), "holds a broken Unicode escape.")
        return value.strip()
    if isinstance(value, Unreadable):
        raise InputError(value.cause)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    require(not isinstance(value, list | dict | bytes), f"must be text, not a {type(value).__name__}.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _texts(value: Any, keeps_places: bool) -> tuple[str, ...]:
    if isinstance(value, str) and value.strip().startswith(('["', "['", "[]")):
        value = _parse_list(value.strip())
    texts = tuple(map(_text, value if isinstance(value, list) else [value]))
    return texts if all(texts) or (keeps_places and any(texts)) else tuple(filter(None, texts))


def _parse_list(text: str) -> Any:
    """A list in one cell: JSON, or as pandas writes it."""
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        pass
    try:
        # NumPy prints arrays with no commas, which Python would join into one string.
        require("' '" not in text and "'\n '" not in text, "has no commas")
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        raise InputError('looks like a list but is not one. Write it as ["first", "second"].') from error


def require_parts_used(
    table: Table, known: Collection[str], renamed: Mapping[str, str], ignored: Collection[str]
) -> None:
    """Refuses a table in which a column that is not read seems to belong to the question."""
    used = find_columns(table, known, renamed)
    if not used.keys() >= {"question", "answer"}:
        return
    settled = {*map(plain_name, ignored), *(plain_name(spellings[0]) for spellings in used.values())}
    asked = [used[name][0] for name in ("question", "subject", "context", "choices", "a") if name in used]
    parts = []
    for column in (column for column in table.columns if plain_name(column) not in settled):
        is_named_so = plain_name(column) in _PARTS_OF_A_QUESTION and any(record.get(column) for record in table.records)
        if is_named_so or _tells_answers_apart(table, column, asked, used["answer"][0]):
            parts.append(column)
    as_context = ", or name it as data.columns.context with data.context_in_prompt: true" if "context" in known else ""
    require(
        not parts,
        f"{table.source}: the column {some(parts)} is not used, and seems part of the question. "
        f"Join it to the question{as_context}. If it is no part, list it in data.ignore.",
    )


def _tells_answers_apart(table: Table, column: str, asked: list[str], answer: str) -> bool:
    """Whether rows that ask the same have other answers, and other text in this column."""
    first: dict[str, dict[str, Any]] = {}
    for record in table.records:
        twin = first.setdefault(str([record.get(name) for name in asked]), record)
        if (
            twin.get(answer) != record.get(answer)
            and twin.get(column) != record.get(column)
            and " " in str(record.get(column))
        ):
            return True
    return False
