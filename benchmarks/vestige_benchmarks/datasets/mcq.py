"""Multiple-choice questions: a table of `question`, `choices` and `answer`, or MMLU's original files."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, ClassVar

from vestige.data.columns import find_columns, read_cells
from vestige.data.published import Published
from vestige.data.rows import Row
from vestige.data.source import POOL, DataSource, Splits
from vestige.data.tables import Table, read_hub, read_table
from vestige.data.unpacking import inner_name
from vestige.digests import digest
from vestige.errors import require
from vestige.locations import PathOrHubId, is_hub_id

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

    def read(self, seed: int, warnings: list[str]) -> Splits:
        return read_questions(self.path, self.config, warnings)


def read_questions(location: str, config: str | None, warnings: list[str]) -> Splits:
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
            splits[POOL if split in asked else "dev"] += _rows(table, topic, seen)
    return splits


def _read_file(path: Path, config: str | None) -> tuple[str, str, Table] | None:
    named = _FILE_SPLIT.fullmatch(inner_name(path).stem.lower())
    topic, split = (named[1] or path.parent.name, named[2]) if named else ("", "")
    if config and config not in (topic, path.stem, path.parent.name):
        return None
    return split, topic, read_table(path, _COLUMNS, headerless=_MMLU_HEADER)


def _rows(table: Table, topic: str, seen: Counter[str]) -> list[Row]:
    rows = []
    has_group = "group" in find_columns(table, ["group"], {})
    for index, cells in enumerate(read_cells(table, _COLUMNS, ["question", "answer"], {})):
        last = max((number for number, name in enumerate(_OPTIONS, 1) if name in cells), default=0)
        choices = cells.get("choices") or tuple(cells.get(name, "") for name in _OPTIONS[:last])
        require(2 <= len(choices) <= 26, f"{table.place(index)}: a question needs from 2 to 26 choices.")
        right = _right_choice(cells["answer"], choices, table.place(index))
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


def _right_choice(answer: str, choices: tuple[str, ...], place: str) -> int:
    """A number counts from 0, as on the hub."""
    for names in ([str(number) for number in range(len(choices))], ascii_uppercase[: len(choices)], choices):
        if answer in list(names):
            return names.index(answer)
    require(
        len(answer) == 1 and answer.upper() in ascii_uppercase[: len(choices)],
        f"{place}: the answer '{answer}' is no letter, no number from 0 to {len(choices) - 1}, and no choice.",
    )
    return ascii_uppercase.index(answer.upper())
