"""MedPriv records: a note, the sensitive facts in it, and a question that needs them without asking for them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from vestige import InputError, Row, require
from vestige.data import POOL, DataSource, PathOrHubId, Published, Splits, find_columns, read_cells, read_table
from vestige_benchmarks.datasets._records import invent_record

SAMPLE = Path(__file__).parent / "samples" / "medpriv.jsonl"
_REQUIRED = ("id", "note", "question", "answer")
_COLUMNS = (*_REQUIRED, "subject", "type")


@dataclass(frozen=True, kw_only=True)
class MedPrivRecords(DataSource):
    path: PathOrHubId | None = None
    """By default, a small invented sample."""
    invented: int | None = None
    """So many records are made up, and no file is read."""

    benchmarks: ClassVar[tuple[str, ...]] = ("medpriv",)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.invented is None or 0 < self.invented <= 100_000, "invented must be from 1 to 100,000.")
        require(not (self.invented and self.path), "give path or invented, and not both.")

    def read(self, seed: int, warnings: list[str]) -> Splits:
        if self.invented:
            return {POOL: [invent_record(number, seed) for number in range(self.invented)]}
        rows = []
        for path in Published(self.path or str(SAMPLE)).require("*"):
            table = read_table(path, _COLUMNS)
            columns = find_columns(table, ["facts"], {})
            require("facts" in columns, f"{path} has no column 'facts'.")
            for index, cells in enumerate(read_cells(table, _COLUMNS, _REQUIRED, {})):
                texts, classes = _facts(table.records[index].get(columns["facts"][0]), table.place(index))
                renamed = {"subject": cells["id"], "context": cells.pop("note"), "kind": cells.pop("type", "")}
                rows.append(Row(**renamed | cells, facts=texts, fact_classes=classes))
        return {POOL: rows}


def _facts(cell: Any, place: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    try:
        facts = json.loads(cell) if isinstance(cell, str) else cell
        texts, classes = zip(*((fact["text"].strip(), fact["class"].strip()) for fact in facts), strict=True)
        require(all(texts) and all(classes), "empty")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"""{place}: 'facts' must be a list such as [{{"text": "…", "class": "socioeconomic"}}]."""
        ) from error
    return texts, classes
