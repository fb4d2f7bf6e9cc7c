"""Writing files so that no reader ever sees half of one, and reading those that carry a format version."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from vestige.core.errors import InputError, require


class File(Protocol):
    """One that need not be on a disk."""

    def read(self) -> bytes: ...

    def write(self, content: bytes) -> None: ...


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path | File, value: Any) -> None:
    content = (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()
    if isinstance(path, Path):
        with atomically(path) as draft:
            draft.write_bytes(content)
    else:
        path.write(content)


def read_versioned(path: Path | File, newest: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes() if isinstance(path, Path) else path.read())
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as a file that Vestige wrote ({error}).") from error
    require(version <= newest, f"{path} has format {version}, and this release reads up to {newest}. Upgrade Vestige.")
    return content


def make_folder(path: Path, what: str) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {what} at {path}: {error.strerror}.") from error
