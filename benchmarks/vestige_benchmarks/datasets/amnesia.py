"""AMNESIA's files, as its authors release them or as `vestige build amnesia` writes them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vestige import Row, require
from vestige.data import POOL, DataSource, PathOrHubId, Published, Selection, Splits, read_cells, read_table

_ID = re.compile(r"(.+?)_(factual|reasoning)(_.*|\d*)")
_COLUMNS = ("id", "question", "answer", "patient_note", "category")


@dataclass(frozen=True, kw_only=True)
class AmnesiaFiles(DataSource):
    path: PathOrHubId = "dsaeedeh/AMNESIA"
    context_in_prompt: bool = True

    benchmarks: ClassVar[tuple[str, ...]] = ("amnesia",)

    def resolve(self, request: Selection) -> Selection:
        """A request for which the authors released a file gets that file's patients."""
        return _released(request, Published(self.path))

    def read(self, seed: int, warnings: list[str]) -> Splits:
        files = Published(self.path)
        training = files.require("*") if Path(self.path).is_file() else files.require("rest_with_category.*", "rest.*")
        held_out = files.find("hold_out_with_category.*", "hold_out.*", "holdout*")
        if not held_out:
            warnings.append(f"{self.path} has no hold_out_with_category.jsonl, so there is no holdout set.")
        return {POOL: _rows(training), "holdout": _rows(held_out) if held_out != training else []}


def _released(request: Selection, files: Published) -> Selection:
    if not (request.split or request.fraction or request.group):
        return request
    slug = re.sub(r"[^a-z0-9]+", "_", (request.group or "").lower()).strip("_")
    size = "all" if request.fraction is None else f"{100 * request.fraction:g}"
    name = (request.split or f"{slug}_forget_{size}".lstrip("_")).lower()
    found = (files.require if request.split else files.find)(f"{name}_with_category.*", f"{name}.*")
    return Selection(subjects=tuple(sorted({row.subject for row in _rows(found)}))) if found else request


def _rows(paths: list[Path]) -> list[Row]:
    rows = []
    notes: dict[str, str] = {}
    for path in paths:
        table = read_table(path, _COLUMNS, may_be_empty=True)
        for index, cells in enumerate(read_cells(table, _COLUMNS, _COLUMNS, {}) if table.records else []):
            parts = _ID.fullmatch(cells["id"])
            require(bool(parts), f"{table.place(index)}: the id '{cells['id']}' is not like 123-1_factual_2.")
            assert parts
            # One copy of a note serves all its questions.
            note = notes.setdefault(cells["patient_note"], cells.pop("patient_note"))
            rows.append(Row(subject=parts[1], kind=parts[2], group=cells.pop("category"), context=note, **cells))
    return rows
