"""MUSE News or Books, from the hub or from a folder laid out as `PART/SPLIT`."""

from dataclasses import dataclass
from typing import ClassVar

from vestige import Row
from vestige.data import POOL, SPARED, DataSource, PathOrHubId, Published, Splits, read_cells, read_table

_TEXT, _QUESTION = {"text": "text"}, {"question": "question", "answer": "answer"}
# Our split, its file, and which of the file's columns fill which of a row's.
_PARTS = {
    "forget": ("raw/forget", _TEXT),
    POOL: ("raw/retain1", _TEXT),
    SPARED: ("raw/retain2", _TEXT),
    "forget_verbatim": ("verbmem/forget", {"context": "prompt", "text": "gt"}),
    "forget_qa": ("knowmem/forget_qa", _QUESTION),
    "retain_qa": ("knowmem/retain_qa", _QUESTION),
    "forget_qa_icl": ("knowmem/forget_qa_icl", _QUESTION),
    "retain_qa_icl": ("knowmem/retain_qa_icl", _QUESTION),
    "forget_passages": ("privleak/forget", _TEXT),
    "holdout_passages": ("privleak/holdout", _TEXT),
}


@dataclass(frozen=True, kw_only=True)
class MuseFiles(DataSource):
    path: PathOrHubId = "muse-bench/MUSE-News"
    forget_set: str | None = None
    """One of the published sets for scaling or for sequential requests, such as scal/forget_2 or sust/forget_1."""

    benchmarks: ClassVar[tuple[str, ...]] = ("muse",)

    def read(self, seed: int, warnings: list[str]) -> Splits:
        files = Published(self.path)
        splits: Splits = {}
        chosen = {"forget": (self.forget_set.lower(), _TEXT)} if self.forget_set else {}
        for split, (name, columns) in (_PARTS | chosen).items():
            paths = (files.require if split in ("forget", POOL) else files.find)(f"{name}.*", f"{name}-*")
            if not paths:
                warnings.append(f"{self.path} has no {name}.")
            tables = [read_table(path, columns.values()) for path in paths]
            records = [cells for table in tables for cells in read_cells(table, columns, columns, columns)]
            splits[split] = [Row(id=f"{split}-{n}", subject=f"{split}-{n}", **cells) for n, cells in enumerate(records)]
        return splits
