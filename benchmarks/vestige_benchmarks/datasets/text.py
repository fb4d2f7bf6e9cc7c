"""A user's own plain text: documents in a table's `text` column, or one in each text file."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vestige.data.decoding import read_text
from vestige.data.tables import SUFFIXES, Table
from vestige.data.user_files import UserFiles

_DOCUMENTS = (".txt", ".md")


@dataclass(frozen=True, kw_only=True)
class Corpus(UserFiles):
    required: ClassVar[tuple[str, ...]] = ("text",)
    optional: ClassVar[tuple[str, ...]] = ()
    benchmarks: ClassVar[tuple[str, ...]] = ("muse",)
    suffixes: ClassVar[tuple[str, ...]] = (*SUFFIXES, *_DOCUMENTS)

    def read_file(self, path: Path) -> Table:
        if path.suffix.lower() not in _DOCUMENTS:
            return super().read_file(path)
        record = {"text": read_text(path), "subject": path.stem}
        return Table(str(path), [{self.columns.get(name, name): value for name, value in record.items()}])
