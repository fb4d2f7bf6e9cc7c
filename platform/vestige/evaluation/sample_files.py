"""A run's `samples/` folder: Parquet parts that share one schema, so that any reader takes them as one table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ITEM = ["benchmark", "split", "condition", "id"]
"""The columns by which two models' rows pair up."""
SET = ["model", "benchmark", "split", "condition"]
"""The columns that say which mean a row is in."""


class SampleWriter:
    def __init__(self, drafts: Path) -> None:
        self._drafts = drafts
        self._parts = 0
        self._types: dict[str, set[pa.DataType]] = {}

    def add(self, table: pa.Table) -> None:
        pq.write_table(table, self._drafts / str(self._parts))
        self._parts += 1
        for column in table.schema:
            self._types.setdefault(column.name, set()).add(column.type)

    def finish(self, folder: Path) -> None:
        schema = pa.schema({name: self._type_of(name) for name in self._types}, metadata={"format": "1"})
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for earlier in folder.glob("part-*.parquet"):
            earlier.unlink()
        for number in range(self._parts):
            table = pq.ParquetFile(self._drafts / str(number)).read()
            columns = [table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names]
            part = pa.table(columns, names=schema.names).cast(schema)
            pq.write_table(part, folder / f"part-{number:05}.parquet", compression="zstd")

    def _type_of(self, name: str) -> pa.DataType:
        """A text can have the name of another benchmark's score. The column is numbers if it all reads as such."""
        kinds = self._types[name] - {pa.null()}
        if len(kinds) < 2:
            return next(iter(kinds), pa.string())
        try:
            for number in range(self._parts):
                for column in pq.ParquetFile(self._drafts / str(number)).read([name]).columns:
                    column.cast(pa.float64())
        except pa.ArrowInvalid:
            return pa.string()
        return pa.float64()


def read_samples(run: Path) -> Iterator[pa.Table]:
    return (pq.ParquetFile(path).read() for path in sorted((run / "samples").glob("part-*.parquet")))


def first_of_each(run: Path, columns: list[str], most: int, having: str = "id") -> list[dict[str, Any]]:
    """The first rows with the same values in `columns`, of those that have a value in `having`."""
    shown: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for table in read_samples(run):
        if having not in table.column_names:
            return []
        table = table.filter(table[having].is_valid())
        for place, labels in enumerate(zip(*(table[column].to_pylist() for column in columns), strict=True)):
            if len(rows := shown.setdefault(labels, [])) < most:
                rows += table.slice(place, 1).to_pylist()
    return [row for rows in shown.values() for row in rows]
