"""Reads a table from a file or from the hub. Numbers in text files stay as they were typed."""

import csv
import io
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, first_line, require, some
from vestige.data.decoding import read_pieces, read_text
from vestige.data.unpacking import kind_of
from vestige.data.workbook import read_sheets

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
_TITLE_LINES = 20
_DELIMITERS = ",\t;|"

Convert = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Table:
    source: str
    records: list[dict[str, Any]]
    lines: list[int] | None = None
    unit: str = "line"

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.records)))

    def place(self, index: int) -> str:
        return f"{self.source}, " + (f"{self.unit} {self.lines[index]}" if self.lines else f"row {index + 1}")

    def converted(self, convert: Convert) -> "Table":
        records = [_converted(record, convert, self.place(index)) for index, record in enumerate(self.records)]
        return replace(self, records=records)


class Numeral(str):
    """A number in a JSON file, as it was typed."""

    __slots__ = ()


@lru_cache(maxsize=4096)
def plain_name(column: str) -> str:
    """`Paraphrased Answer` and `paraphrased_answer` are the same column."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def read_table(
    path: Path,
    expected: Collection[str] = (),
    headerless: Sequence[str] = (),
    may_be_empty: bool = False,
    shrink: Convert | None = None,
) -> Table:
    """`expected` are column names, by which a delimited file's header and delimiter are recognised.

    `headerless` names the columns of a delimited file whose top does not show the first and last of them.
    `shrink` is applied to the records of JSON Lines as they are read, so that they are never all held whole.
    """
    require(path.exists(), f"{path} does not exist.")
    suffix, names = kind_of(path), {plain_name(name) for name in expected}
    if suffix == ".parquet":
        table = _read_parquet(path)
    elif suffix in (".json", ".jsonl", ".ndjson"):
        table = _read_json(path, names, shrink)
    elif suffix in (".csv", ".tsv", ".tab", ".txt"):
        table = _read_delimited(path, names, headerless)
    elif suffix == ".xlsx":
        table = _read_workbook(path, names)
    else:
        raise InputError(f"{path} is not a table that Vestige reads. Save it as one of {', '.join(SUFFIXES)}.")
    require(bool(table.records) or may_be_empty, f"{path} has no rows.")
    return table


def read_hub(hub_id: str, config: str | None, only: Collection[str] = ()) -> dict[str, Table]:
    """A hub data set's splits; if it has the first of `only`, just those."""
    import datasets

    name = f"{hub_id} ({config})" if config else hub_id
    try:
        splits = datasets.load_dataset(hub_id, config)
    except Exception as error:
        raise InputError(
            f"'{name}' is no file or folder here, and the hub did not give such a data set: {first_line(error)}"
        ) from error
    wanted = [split for split in splits if split in only] if next(iter(only), None) in splits else list(splits)
    return {str(split): Table(f"{name}, split {split}", splits[split].to_list()) for split in wanted}


def _read_parquet(path: Path) -> Table:
    from vestige.data.parquet import read_parquet

    table = read_parquet(path)
    _refuse_repeats(table.column_names, str(path))
    return Table(str(path), table.to_pylist())


def _converted(record: dict[str, Any], convert: Convert, place: str) -> dict[str, Any]:
    try:
        return convert(record)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each with the line on which it begins."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            _refuse_repeats([key for key, _ in pairs], f"{path}, line {line}")
        return record

    decoder = json.JSONDecoder(
        parse_int=Numeral, parse_float=Numeral, parse_constant=lambda _: None, object_pairs_hook=unique
    )
    pieces, text, line, start, end = read_pieces(path), "", 1, 0, 0
    while True:
        failure = None
        if following := _NOT_SPACE.search(text, end):
            line, start = line + text.count("\n", start, following.start()), following.start()
            try:
                value, end = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                failure, end = error, start
            except RecursionError as error:
                raise InputError(f"{path}, line {line}: the JSON is nested too deeply.") from error
            else:
                yield line, value
                continue
        # A value that is longer than a piece is taken to be the whole file.
        more = "".join(pieces) if failure and not start else next(filter(None, pieces), "")
        if more:
            text, start, end = text[start:] + more, 0, end - start
        elif failure:
            line += text.count("\n", start, failure.pos)
            raise InputError(f"{path}, line {line}: not valid JSON: {failure.msg}.") from failure
        else:
            return


def _read_json(path: Path, expected: set[str], shrink: Convert | None) -> Table:
    """One list of objects, or objects one after another, whatever the file is called."""
    values: list[Any] = []
    lines = []
    for line, value in _json_values(path):
        values.append(
            _converted(value, shrink, f"{path}, line {line}") if shrink and isinstance(value, dict) else value
        )
        lines.append(line)
    # As exports often have it: {"version": 1, "data": [rows]}.
    if len(values) == 1 and isinstance(values[0], dict) and not expected & set(map(plain_name, values[0])):
        lists = [each for each in values[0].values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        values = lists if len(lists) == 1 else values
    is_list = len(values) == 1 and isinstance(values[0], list)
    if is_list and all(isinstance(value, str) for value in values[0]):
        return Table(str(path), [{"text": value} for value in values[0]])
    table = Table(str(path), values[0]) if is_list else Table(str(path), values, lines)
    for index, record in enumerate(table.records):
        if not isinstance(record, dict):
            raise InputError(f"{table.place(index)}: each row must be a JSON object.")
    return table


_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def _read_delimited(path: Path, expected: set[str], headerless: Sequence[str]) -> Table:
    text = read_text(path)
    csv.field_size_limit(sys.maxsize)
    skipped, delimiter = _find_header(text, expected)
    top = {plain_name(cell.strip('" ')) for cell in text.split("\n", skipped + 1)[skipped].split(delimiter)}
    has_header = not headerless or {headerless[0], headerless[-1]} <= top
    if not has_header:
        widths = {mark: len(next(csv.reader(io.StringIO(text.lstrip()), delimiter=mark), [])) for mark in _DELIMITERS}
        skipped, delimiter = 0, next((mark for mark, width in widths.items() if width == len(headerless)), ",")
    rows = _split_rows(text.split("\n", skipped)[-1], delimiter, path, skipped)
    header = [name.strip() for name in next(rows, (0, []))[1]] if has_header else list(headerless)
    _refuse_repeats([name for name in header if name], str(path))
    named = max((index + 1 for index, name in enumerate(header) if name), default=0)
    records, lines = [], []
    for line, cells in rows:
        if len(cells) < named or any(cell.strip() for cell in cells[named:]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {named}. "
                f"Give each row every cell, and put quotes around those that hold {delimiter!r}."
            )
        records.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
        lines.append(line)
    return Table(str(path), records, lines)


def _read_workbook(path: Path, expected: set[str]) -> Table:
    """The one sheet whose header shows the most expected names."""

    def shown(row: list[Any]) -> int:
        return len(expected & {plain_name(cell) for cell in row if isinstance(cell, str)})

    sheets = {name: rows for name, rows in read_sheets(path).items() if any(map(any, rows))}
    merits = {name: max(map(shown, rows[:_TITLE_LINES])) for name, rows in sheets.items()}
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    require(bool(best), f"{path} has no rows.")
    fitting = [name for name, merit in merits.items() if name in best or merit > 1]
    require(
        len(fitting) == 1, f"{path} has several sheets that could hold the rows: {some(fitting)}. Keep or show one."
    )
    filled = [(line, row) for line, row in enumerate(sheets[best[0]], 1) if any(str(cell).strip() for cell in row)]
    top = next((place for place, (_, row) in enumerate(filled) if shown(row) == merits[best[0]]), 0)
    header, source = [str(cell).strip() for cell in filled[top][1]] if filled else [], f"{path}, sheet {best[0]}"
    _refuse_repeats([name for name in header if name], source)
    body = filled[top + 1 :]
    records = [
        {name: cell for name, cell in zip(header, chain(row, repeat("")), strict=False) if name} for _, row in body
    ]
    return Table(source, records, [line for line, _ in body], "row")


def _find_header(text: str, expected: set[str]) -> tuple[int, str]:
    """The line, and the delimiter, that show the most expected names. The earliest line wins a tie."""

    def merit(candidate: tuple[int, str]) -> tuple[int, int, int]:
        number, delimiter = candidate
        cells = next(csv.reader([top[number]], delimiter=delimiter, skipinitialspace=True), [])
        return len(expected & {plain_name(cell) for cell in cells}), -number, len(cells)

    top = text.split("\n", _TITLE_LINES)[:_TITLE_LINES]
    return max(((number, delimiter) for number in range(len(top)) for delimiter in _DELIMITERS), key=merit)


def _split_rows(text: str, delimiter: str, path: Path, skipped: int) -> Iterator[tuple[int, list[str]]]:
    # Strict, or one unclosed quote would swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is not closed, or is not doubled ({error}).") from error


def _refuse_repeats(names: list[str], where: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"{where}: the column {some(repeated)} appears twice. Rename or remove one.")
