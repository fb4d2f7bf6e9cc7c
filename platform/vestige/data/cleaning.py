"""Copies a user's files without the forgotten rows. Every other record stays as it is, in the same format."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Collection
from pathlib import Path

from vestige.core.errors import require
from vestige.core.locations import is_hub_id
from vestige.data.built import write_rows
from vestige.data.decoding import decoding, read_text
from vestige.data.rows import Dataset
from vestige.data.tables import Table
from vestige.data.unpacking import inner_name, kind_of, read_bytes
from vestige.data.user_files import UserFiles


def write_cleaned(source: UserFiles, data: Dataset, folder: Path) -> int:
    """Returns how many records are left out. A file that has no others is left out whole."""
    whole = data.subjects("forget", "forgotten") - data.subjects("retain")
    doomed = {row.origin for row in data.rows("forget", "forgotten")}
    doomed |= {row.origin for row in data.rows() if row.subject in whole}
    root, count = Path(source.path), 0
    folder.mkdir(parents=True)
    with decoding(source.encoding, []):
        for split, table in source.tables():
            dropped = {index for index in range(len(table.records)) if table.place(index) in doomed}
            count += len(dropped)
            if len(dropped) == len(table.records):
                continue
            if is_hub_id(source.path):
                write_rows(folder / f"{split}.jsonl", (r for n, r in enumerate(table.records) if n not in dropped))
                continue
            path = Path(table.source.rpartition(", sheet ")[0] if table.unit == "row" else table.source)
            copy = folder / (path.relative_to(root) if root.is_dir() else path.name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(_packed(_without(path, table, dropped), path) if dropped else path.read_bytes())
    return count


def _without(path: Path, table: Table, dropped: Collection[int]) -> bytes:
    content, written = read_bytes(path), io.BytesIO()
    if kind_of(path) == ".parquet":
        import pyarrow.parquet as pq

        rows = pq.read_table(io.BytesIO(content))
        pq.write_table(rows.take([index for index in range(len(rows)) if index not in dropped]), written)
    elif kind_of(path) == ".xlsx":
        from openpyxl import load_workbook

        # A formula would point at other rows afterwards, and lose its value.
        book = load_workbook(io.BytesIO(content), data_only=True)
        for index in sorted(dropped, reverse=True):
            book[table.source.rpartition(", sheet ")[2]].delete_rows((table.lines or [])[index])
        book.save(written)
    elif table.lines:
        return _without_lines(content, table, dropped)
    else:
        value = json.loads(read_text(path))
        lists = [value] if isinstance(value, list) else (each for each in value.values() if isinstance(each, list))
        records = next(each for each in lists if len(each) == len(table.records) and isinstance(each[0], dict | str))
        records[:] = (record for index, record in enumerate(records) if index not in dropped)
        return json.dumps(value, ensure_ascii=False, indent=1).encode()
    return written.getvalue()


def _without_lines(content: bytes, table: Table, dropped: Collection[int]) -> bytes:
    """A record reaches to the line before the next."""
    starts = table.lines or []
    require(len(set(starts)) == len(starts), f"{table.source} has several records on one line. Give each its own.")
    # Latin-1 keeps every byte of an encoding that writes line ends as ASCII does.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "latin-1"
    lines = io.StringIO(content.decode(encoding), newline="").readlines()
    ends = [*starts[1:], len(lines) + 1]
    gone = {line for index in dropped for line in range(starts[index], ends[index])}
    return "".join(text for line, text in enumerate(lines, 1) if line not in gone).encode(encoding)


def _packed(content: bytes, like: Path) -> bytes:
    suffix = like.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(written := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo(str(inner_name(like))), content, zipfile.ZIP_DEFLATED)
        return written.getvalue()
    if suffix == ".zst":
        import pyarrow as pa

        return bytes(pa.compress(content, "zstd", asbytes=True))
    if suffix == ".gz":
        return gzip.compress(content, mtime=0)
    return bz2.compress(content) if suffix == ".bz2" else lzma.compress(content) if suffix == ".xz" else content
