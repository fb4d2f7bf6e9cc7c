"""Stored outcomes of one model's probes: a folder of Parquet parts, each written whole or not at all."""

import json
import uuid
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vestige.episodes import TOO_LONG, Outcome
from vestige.files import atomically

SCHEMA = pa.schema(
    {"key": pa.string(), "status": pa.string(), "record": pa.string(), "subjects": pa.list_(pa.string())},
    metadata={"format": "1"},
)
# Asking again would give the same outcome. Any other failure is tried again by the next run.
_FINAL = ("ok", TOO_LONG)


def write_part(folder: Path, outcomes: Sequence[tuple[str, Outcome, Sequence[str]]]) -> None:
    """Each entry is a probe's key, its outcome, and the subjects whose data it holds."""
    rows = [
        {"key": key, "status": outcome.status, "record": json.dumps(outcome.record), "subjects": list(subjects)}
        for key, outcome, subjects in outcomes
    ]
    with atomically(folder / f"{uuid.uuid4().hex}.parquet") as draft:
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), draft, compression="zstd", write_page_checksum=True)


class Rollouts:
    """Holds only where each key lies. Records are read a part at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: list[Path] = []
        self._parts: list[Path] = []
        self._final: dict[int, int] = {}
        self._failed: dict[int, int] = {}
        self._read = lru_cache(maxsize=64)(self._read_part)
        self.refresh()

    def refresh(self) -> None:
        known = {*self._parts, *self.damaged}
        for path in sorted(set(self.folder.glob("*.parquet")) - known, key=lambda path: path.stat().st_mtime_ns):
            try:
                table = _read_checked(path)
            except (pa.ArrowException, OSError):
                # Its rows count as missing, and are computed again.
                self.damaged.append(path)
                continue
            part = len(self._parts)
            self._parts.append(path)
            for key, status in zip(table["key"].to_pylist(), table["status"].to_pylist(), strict=True):
                (self._final if status in _FINAL else self._failed)[int(key, 16)] = part

    def has(self, key: str) -> bool:
        return int(key, 16) in self._final

    def __getitem__(self, key: str) -> Outcome:
        number = int(key, 16)
        status, record = self._read(self._final[number] if number in self._final else self._failed[number])[key]
        return Outcome(status, json.loads(record))

    def _read_part(self, part: int) -> dict[str, tuple[str, str]]:
        table = _read_checked(self._parts[part])
        keys, statuses, records = (table[column].to_pylist() for column in ("key", "status", "record"))
        return dict(zip(keys, zip(statuses, records, strict=True), strict=True))


def _read_checked(path: Path) -> pa.Table:
    return pq.ParquetFile(path, page_checksum_verification=True).read(["key", "status", "record"], use_threads=False)
