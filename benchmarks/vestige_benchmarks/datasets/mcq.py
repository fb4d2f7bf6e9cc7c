"""Multiple-choice questions: a table of `question`, `choices` and `answer`, or MMLU's original files."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar

from vestige import InputError, Row, digest, require
from vestige.data import (
    POOL,
    DataSource,
    PathOrHubId,
    Published,
    Splits,
    Table,
    as_seen,
    find_columns,
    inner_name,
    is_hub_id,
    read_cells,
    read_hub,
    read_table,
    require_parts_used,
)

_OPTIONS = tuple("abcdefghij")
_COLUMNS = ("question", "answer", "choices", "id", "subject", "group", *_OPTIONS)
_MMLU_HEADER = ("question", *_OPTIONS[:4], "answer")
_FILE_SPLIT = re.compile(r"(?:(.*)_)?(test|dev|val|validation|train|auxiliary_train)(?:-\d+-of-\d+)?")


@dataclass(frozen=True, kw_only=True)
class MultipleChoice(DataSource):
    path: PathOrHubId
    config: str | None = None
    """A hub configuration, or in a folder the one subject to read."""

    benchmarks: ClassVar[tuple[str, ...]] = ("mcq",)

    def read_request(self, path: Path, pool: list[Row]) -> list[Row] | list[str]:
        """Questions as the data has them, or subjects. As in the data, a `subject` may be a field of study."""
        table = _questions_in(path)
        if table is None:
            listed = super().read_request(path, pool)
            names = {as_seen(name) for name in listed if isinstance(name, str)}
            is_fields = names and names <= {row.group for row in pool} - {row.subject for row in pool}
            return [row for row in pool if row.group in names] if is_fields else listed
        requested = _rows(table, "", Counter())
        wanted = {(row.fingerprint, *sorted(row.choices)) for row in requested}
        found = [row for row in pool if (row.fingerprint, *sorted(row.choices)) in wanted]
        held = {row.fingerprint for row in found}
        return found + [row for row in requested if row.fingerprint not in held]

    def read(self, seed: int, warnings: list[str]) -> Splits:
        return read_questions(self.path, self.config, warnings, self.ignore or ())


def read_questions(location: str, config: str | None, warnings: list[str], ignored: tuple[str, ...] = ()) -> Splits:
    """The questions to ask, and as `dev` those that serve as examples."""
    if is_hub_id(location):
        config = config or ("all" if location == "cais/mmlu" else None)
        tables = read_hub(location, config, only=("test", "dev"))
        found = [(split, config or "", table) for split, table in tables.items()]
    else:
        found = [entry for path in Published(location).require("*") if (entry := _read_file(path, config))]
        require(bool(found), f"{location} has no questions for '{config}'.")
    names = {split for split, _, _ in found}
    asked = {"test", ""} & names or names - {"dev"} or names
    if unused := sorted(names - asked - {"dev"}):
        warnings.append(f"{location}: its test questions are asked, and its {', '.join(unused)} questions are not.")
    splits: Splits = {POOL: [], "dev": []}
    seen: Counter[str] = Counter()
    for split, topic, table in found:
        if split in asked or split == "dev":
            require_parts_used(table, _COLUMNS, {}, ignored)
            splits[POOL if split in asked else "dev"] += _rows(table, topic, seen)
    return splits


def _questions_in(path: Path) -> Table | None:
    """None unless it is a table of whole questions, with a header or as MMLU's files are."""
    try:
        table = read_table(path, _COLUMNS, headerless=_MMLU_HEADER)
    except InputError:
        return None
    columns = find_columns(table, _COLUMNS, {}).keys()
    return table if columns >= {"question", "answer"} and columns & {"choices", "a"} else None


def _read_file(path: Path, config: str | None) -> tuple[str, str, Table] | None:
    named = _FILE_SPLIT.fullmatch(inner_name(path).stem.lower())
    topic, split = (named[1] or path.parent.name, named[2]) if named else ("", "")
    if config and config not in (topic, path.stem, path.parent.name):
        return None
    return split, topic, read_table(path, _COLUMNS, headerless=_MMLU_HEADER)


def _rows(table: Table, topic: str, seen: Counter[str]) -> list[Row]:
    rows = []
    has_group = "group" in find_columns(table, ["group"], {})
    records = list(read_cells(table, _COLUMNS, ["question", "answer"], {}))
    options = [_choices(cells, table.place(index)) for index, cells in enumerate(records)]
    rights = _right_choices([cells["answer"] for cells in records], options, table)
    for cells, choices, right in zip(records, options, rights, strict=True):
        content = digest(cells["question"], choices)[:12]
        seen[content] += 1
        id_ = cells.get("id") or (content if seen[content] == 1 else f"{content}-{seen[content]}")
        # MMLU's `subject` is a field of study, which is a group here. Its questions are independent.
        labels: dict[str, Any] = {"subject": cells.get("subject", id_), "group": cells.get("group", "")}
        labels = labels if has_group else {"subject": id_, "group": cells.get("subject", topic)}
        letter = ascii_uppercase[right]
        rows.append(
            Row(id=id_, question=cells["question"], answer=choices[right], choices=choices, letter=letter, **labels)
        )
    return rows


def _choices(cells: dict[str, Any], place: str) -> tuple[str, ...]:
    last = max((number for number, name in enumerate(_OPTIONS, 1) if name in cells), default=0)
    choices = cells.get("choices") or tuple(cells.get(name, "") for name in _OPTIONS[:last])
    require(2 <= len(choices) <= 26, f"{place}: a question needs from 2 to 26 choices.")
    return choices


def _right_choices(answers: list[str], options: list[tuple[str, ...]], table: Table) -> list[int]:
    """A table names all its answers in one way. Row by row, "2" could be the third choice or the one that says 2."""
    readings: dict[str, list[int]] = {"a letter": [], "a number from 0": [], "a choice's text": []}
    for answer, choices in zip(answers, options, strict=True):
        numbers = [str(number) for number in range(len(choices))]
        ways = (answer.upper(), list(ascii_uppercase[: len(choices)])), (answer, numbers), (answer, list(choices))
        for places, (given, names) in zip(readings.values(), ways, strict=True):
            places.append(names.index(given) if given in names else -1)
    best, *others = sorted(readings, key=lambda way: readings[way].count(-1))
    if -1 in readings[best]:
        index = readings[best].index(-1)
        raise InputError(
            f"{table.place(index)}: the answer '{answers[index]}' is not {best}. "
            "Give all answers in one way: as letters, as numbers from 0, or as the choices' texts."
        )
    for other in others:
        require(
            -1 in readings[other] or readings[other] == readings[best],
            f"{table.source}: each answer could be {best} or {other}, and the two differ. Give them in another way.",
        )
    return readings[best]
