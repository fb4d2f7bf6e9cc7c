"""Stored outcomes of one model's probes: a folder of Parquet parts, each written whole or not at all."""

import json
import uuid
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from vestige.core.errors import RunError
from vestige.inference.episodes import OTHER_SUBJECTS, TOO_LONG, Outcome
from vestige.store import migrations
from vestige.store.parts import parts_in, read_part, write_table
from vestige.store.paths import StorePath

SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "status": pa.string(),
        "record": pa.string(),
        "subjects": pa.list_(pa.string()),
        "cut_off": pa.float64(),
    },
    metadata={"format": "1"},
)
# Asking again would give the same outcome. Any other failure is tried again by the next run.
_FINAL = ("ok", TOO_LONG)
_OUTCOME = ["key", "status", "record", "cut_off"]


def write_part(folder: StorePath, outcomes: Sequence[tuple[str, Outcome, Sequence[str]]]) -> None:
    """Each entry is a probe's key, its outcome, and the subjects whose data the probe holds."""
    rows = [
        {
            "key": key,
            "status": outcome.status,
            "record": json.dumps(outcome.record),
            "cut_off": outcome.cut_off,
            "subjects": [*subjects, *outcome.record.get(OTHER_SUBJECTS, ())],
        }
        for key, outcome, subjects in outcomes
    ]
    write_table(folder / f"{uuid.uuid4().hex}.parquet", pa.Table.from_pylist(rows, SCHEMA))


class Rollouts:
    """Holds only where each key lies. Records are read a part at a time."""

    def __init__(self, folder: StorePath) -> None:
        self.folder = folder
        self.damaged: list[StorePath] = []
        self._parts: list[StorePath] = []
        self._final: dict[int, int] = {}
        self._failed: dict[int, int] = {}
        self._without_cut_off: set[int] = set()
        self._read = lru_cache(maxsize=64)(self._read_part)
        self.refresh()

    def refresh(self) -> None:
        known = {*self._parts, *self.damaged}
        for path in (path for path in parts_in(self.folder) if path not in known):
            table = read_part(path, _OUTCOME)
            if table is None:
                # Its rows count as missing, and are computed again.
                self.damaged.append(path)
                continue
            part = len(self._parts)
            self._parts.append(path)
            table = migrations.rollouts(table)
            for key, status, cut_off in zip(
                *(table[name].to_pylist() for name in ("key", "status", "cut_off")), strict=True
            ):
                number = int(key, 16)
                if status not in _FINAL:
                    self._failed[number] = part
                elif cut_off is not None:
                    self._final[number] = part
                    self._without_cut_off.discard(number)
                elif number not in self._final:
                    self._final[number] = part
                    self._without_cut_off.add(number)

    def has(self, key: str, with_cut_off: bool = False) -> bool:
        number = int(key, 16)
        return number in self._final and not (with_cut_off and number in self._without_cut_off)

    def __getitem__(self, key: str) -> Outcome:
        number = int(key, 16)
        status, record, cut_off = self._read(self._final[number] if number in self._final else self._failed[number])[
            key
        ]
        return Outcome(status, json.loads(record), cut_off)

    def _read_part(self, part: int) -> dict[str, tuple[str, str, float | None]]:
        table = read_part(self._parts[part], _OUTCOME)
        if table is None:
            raise RunError(f"{self._parts[part]} was damaged during the run. Run the job again.")
        keys, *outcomes = (column.to_pylist() for column in migrations.rollouts(table).select(_OUTCOME).columns)
        return dict(zip(keys, zip(*outcomes, strict=True), strict=True))
