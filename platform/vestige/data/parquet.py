"""Reads a Parquet file, of which a few hundred bytes can stand for many gigabytes."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vestige.core.errors import InputError, first_line
from vestige.data.unpacking import read_bytes, require_size

_BYTES_A_VALUE = 8


def read_parquet(path: Path) -> pa.Table:
    content = read_bytes(path)
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        require_size(path, sum(max(each.total_uncompressed_size, each.num_values * _BYTES_A_VALUE) for each in chunks))
        # A text that is repeated is counted before it is copied. One that is stored as a difference is read by the few.
        texts = {each.path_in_schema for each in chunks if each.physical_type == "BYTE_ARRAY"}
        differences = {
            each.path_in_schema for each in chunks if any("DELTA" in name for name in each.encodings)
        } & texts
        compact, size = pq.ParquetFile(pa.BufferReader(content), read_dictionary=[*texts - differences]), 0
        for batch in compact.iter_batches(16 if differences else 2**16):
            size += sum(map(_expanded, batch.columns))
            require_size(path, size)
        return file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from error


def _expanded(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_expanded, array.flatten()))
    return _expanded(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
