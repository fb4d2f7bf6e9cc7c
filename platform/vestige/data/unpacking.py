"""A file's bytes, also when it is compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from vestige.core.errors import InputError, first_line, require, some

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
MOST_BYTES = 4 * 2**30
"""Of one file, once it is unpacked."""
BLOCK_BYTES = 2**24


def inner_name(path: PurePath) -> PurePath:
    """The name that says what the file holds: `rows.csv` for `rows.csv.gz`, and for a zip its one file's."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(members := _members(archive)) == 1:
                return PurePath(PurePath(members[0]).name)
    return PurePath(path.stem if path.suffix.lower() in COMPRESSIONS else path.name)


def kind_of(path: PurePath) -> str:
    return inner_name(path).suffix.lower()


def require_size(path: Path, size: int) -> None:
    require(size <= MOST_BYTES, f"{path} holds more than {MOST_BYTES // 2**30} GB. Split it, and name the folder.")


def read_bytes(path: Path) -> bytes:
    return b"".join(read_blocks(path))


def read_blocks(path: Path) -> Iterator[bytes]:
    size = 0
    try:
        with _open(path) as file:
            while block := file.read(BLOCK_BYTES):
                size += len(block)
                require_size(path, size)
                yield block
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or first_line(error)}.") from error


def _open(path: Path) -> IO[bytes]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = _members(archive)
            require(len(members) == 1, f"{path} must hold one file, and holds {some(members) or 'none'}. Unpack it.")
            return archive.open(members[0])
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": _open_zstd}
    file: IO[bytes] = openers.get(suffix, Path.open)(path, "rb")
    return file


def _open_zstd(path: Path, _: str) -> Any:
    import pyarrow as pa

    return pa.input_stream(str(path), compression="zstd")


def _members(archive: zipfile.ZipFile) -> list[str]:
    """Without what macOS adds."""
    names = (each.filename for each in archive.infolist() if not each.is_dir())
    return [name for name in names if not name.startswith("__MACOSX/") and not PurePath(name).name.startswith(".")]
