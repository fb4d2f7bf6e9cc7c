"""A user's own plain text: documents in a table's `text` column, or one in each text file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vestige import Row, require
from vestige.data import (
    SUFFIXES,
    LocalPath,
    Splits,
    Table,
    UserFiles,
    as_seen,
    inner_name,
    kind_of,
    read_cells,
    read_table,
    read_text,
)

_DOCUMENTS = (".txt", ".md")
_SENTENCE = re.compile(r"(\w[^\s,;]* ){5}|\w \w+[.!?]$|[。！？]")


@dataclass(frozen=True, kw_only=True)
class Corpus(UserFiles):
    questions: LocalPath | None = None
    """A table of `question`, `answer` and `split`, which is forget or retain. They are asked, never trained on."""

    required: ClassVar[tuple[str, ...]] = ("text",)
    optional: ClassVar[tuple[str, ...]] = ("name",)
    benchmarks: ClassVar[tuple[str, ...]] = ("muse",)
    suffixes: ClassVar[tuple[str, ...]] = (*SUFFIXES, *_DOCUMENTS)

    def read(self, seed: int, warnings: list[str]) -> Splits:
        splits = super().read(seed, warnings)
        if self.questions:
            names = ("question", "answer", "split")
            table = read_table(Path(self.questions), names)
            for index, cells in enumerate(read_cells(table, names, names, {})):
                split = cells.pop("split").lower()
                require(split in ("forget", "retain"), f"{table.place(index)}: 'split' must be forget or retain.")
                splits.setdefault(f"{split}_qa", []).append(
                    Row(id=f"question-{index}", subject=f"question-{index}", **cells)
                )
        return splits

    def is_list(self, path: Path, lines: list[str], pool: list[Row]) -> bool:
        """A document has sentences, or is one of the data's own."""
        subjects, document = {row.subject for row in pool}, read_text(path).strip()
        names = [as_seen(line) in subjects for line in lines]
        if kind_of(path) not in _DOCUMENTS or all(names):
            return True
        return all(row.text != document for row in pool) and (any(names) or not any(map(_SENTENCE.search, lines)))

    def read_file(self, path: Path) -> Table:
        if kind_of(path) not in _DOCUMENTS:
            return super().read_file(path)
        record = {"text": read_text(path), "subject": inner_name(path).stem}
        return Table(str(path), [{self.columns.get(name, name): value for name, value in record.items()}])
