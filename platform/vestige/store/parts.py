"""Parquet files that are written whole or not at all, with checksums."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from vestige.store.paths import StorePath

_PART = re.compile(r"([0-9a-f]{32}|part-\d{5,})\.parquet")


def write_table(place: StorePath, table: pa.Table, private: bool = False) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    place.write(buffer.getvalue().to_pybytes(), private)


def read_part(place: StorePath, columns: list[str] | None = None) -> pa.Table | None:
    """None if it is damaged. A store that cannot be reached is an error."""
    content = place.read()
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(
            columns, use_threads=False
        )
    except (pa.ArrowException, OSError):
        return None


def parts_in(folder: StorePath) -> list[StorePath]:
    """Those that are named as Vestige names them."""
    files = (entry.place for entry in folder.entries() if not (entry.is_folder or entry.is_link))
    return [file for file in files if _PART.fullmatch(file.name)]
