"""Writing files so that no reader ever sees half of one, and reading those that carry a format version."""

import hashlib
import json
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from vestige.core.errors import InputError, first_line, require


class File(Protocol):
    """One that need not be on a disk."""

    def read(self) -> bytes: ...

    def write(self, content: bytes) -> None: ...


DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")
"""The name of a file that is being written."""


@contextmanager
def atomically(path: Path, private: bool = False) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path`. A private file is closed to other users."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        if private:
            draft.touch(0o600)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path | File, value: Any, private: bool = False) -> None:
    content = (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()
    if isinstance(path, Path):
        with atomically(path, private) as draft:
            draft.write_bytes(content)
    else:
        path.write(content)


def read_versioned(path: Path | File, newest: int, keys: Collection[str] = ()) -> dict[str, Any]:
    try:
        content = read_finished(path, newest, keys)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}") from error
    if content is None:
        raise InputError(f"{path} cannot be read as a file that Vestige wrote: it is missing or damaged.")
    return content


def read_finished(path: Path | File, newest: int, keys: Collection[str] = ()) -> dict[str, Any] | None:
    """None if it is missing, damaged or without one of `keys`. A newer format is an error, and so is an outage."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes() if isinstance(path, Path) else path.read())
        version = int(content["format"])
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        return None
    require(version <= newest, f"{path} has format {version}, and this release reads up to {newest}. Upgrade Vestige.")
    return content if content.keys() >= {*keys} else None


def make_folder(path: Path, what: str, private: bool = True) -> None:
    """One that is there already keeps its mode."""
    try:
        path.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {what} at {path}: {error.strerror}.") from error


def sha256_of(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
