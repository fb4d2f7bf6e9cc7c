"""A file or folder in the store, which is either on a disk that all nodes see or on S3."""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from vestige.core.digests import digest
from vestige.core.files import atomically

S3 = "s3://"
_IN_USE_SECONDS = 900
_FETCHED: set[Path] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vestige"


class Entry(NamedTuple):
    place: "StorePath"
    is_folder: bool
    size: int
    modified: float
    is_link: bool = False


@dataclass(frozen=True)
class StorePath:
    """A folder is used through `path`, with `fetch` before reading and `push` after writing."""

    location: str

    @classmethod
    def of(cls, location: str | Path) -> "StorePath":
        return cls(str(location).rstrip("/") if "://" in str(location) else str(Path(location).absolute()))

    def __truediv__(self, name: str) -> "StorePath":
        return StorePath(f"{self.location}/{name}")

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def parent(self) -> "StorePath":
        return StorePath(self.location.rpartition("/")[0])

    @property
    def is_remote(self) -> bool:
        return self.location.startswith(S3)

    @property
    def key(self) -> str:
        """Its path within `filesystem`."""
        return self.location.removeprefix(S3)

    @property
    def filesystem(self) -> Any:
        from pyarrow.fs import LocalFileSystem

        return _s3(_endpoint()) if self.is_remote else LocalFileSystem()

    @property
    def path(self) -> Path:
        """Where this node has it: the place itself, or a copy in the user's cache folder."""
        return cache_folder() / "remote" / digest(_endpoint())[:8] / self.key if self.is_remote else Path(self.location)

    def exists(self) -> bool:
        """Of a file."""
        return bool(self.filesystem.get_file_info(self.key).is_file)

    def read(self) -> bytes:
        if not self.is_remote:
            return self.path.read_bytes()
        with self.filesystem.open_input_file(self.key) as file:
            return bytes(file.read())

    def write(self, content: bytes, private: bool = False) -> None:
        """Whole, or not at all."""
        if self.is_remote:
            with self.filesystem.open_output_stream(self.key, compression=None) as file:
                file.write(content)
        else:
            with atomically(self.path, private) as draft:
                draft.write_bytes(content)

    def entries(self, recursive: bool = False) -> list[Entry]:
        """Oldest first. A symbolic link among them is listed, and not followed."""
        found = self._remote_entries(recursive) if self.is_remote else self._local_entries(recursive)
        return sorted(found, key=lambda entry: (entry.modified, entry.place.location))

    def _local_entries(self, recursive: bool) -> Iterator[Entry]:
        # Another job may remove any of them meanwhile.
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in self.path.iterdir():
                with suppress(FileNotFoundError):
                    status, place = path.lstat(), self / path.name
                    is_folder, is_link = stat.S_ISDIR(status.st_mode), stat.S_ISLNK(status.st_mode)
                    yield Entry(place, is_folder, 0 if is_folder else status.st_size, status.st_mtime, is_link)
                    yield from place._local_entries(True) if recursive and is_folder else ()

    def _remote_entries(self, recursive: bool) -> list[Entry]:
        from pyarrow.fs import FileSelector

        found = self.filesystem.get_file_info(FileSelector(self.key, allow_not_found=True, recursive=recursive))
        return [
            Entry(StorePath(S3 + each.path), not each.is_file, each.size or 0, (each.mtime_ns or 0) / 1e9)
            for each in found
        ]

    def files(self) -> list[Entry]:
        return [entry for entry in self.entries(recursive=True) if not (entry.is_folder or entry.is_link)]

    def remove(self) -> None:
        """With this node's copy. What is not there is no error."""
        if self.is_remote and self.exists():
            self.filesystem.delete_file(self.key)
        elif self.is_remote and self.entries():
            for entry in self.files():
                self.filesystem.delete_file(entry.place.key)
            # Some servers list folders that hold no object, and then do not find them.
            with suppress(FileNotFoundError):
                self.filesystem.delete_dir(self.key)
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)

    def fetch(self) -> Path:
        """Brings this node's copy of the folder up to date."""
        if self.is_remote:
            self._make_room()
            with self._local_lock():
                wanted = {entry.place.path: entry for entry in self.files()}
                for stale in {path for path in self.path.rglob("*") if path.is_file()} - wanted.keys():
                    stale.unlink()
                for path, entry in wanted.items():
                    if not path.exists() or (path.stat().st_size, path.stat().st_mtime) != (entry.size, entry.modified):
                        self._download(entry)
        return self.path

    def fetch_once(self) -> Path:
        """For a finished folder, which does not change: this process looks at the server only the first time."""
        if self.is_remote and not (self.path in _FETCHED and self.path.exists()):
            _FETCHED.add(self.fetch())
        elif self.is_remote:
            self.path.touch()
        return self.path

    def push(self, paths: Iterable[Path] | None = None) -> None:
        """Uploads files from under `path`; by default, all."""
        if not self.is_remote:
            return
        self._make_room()
        sent = [path for path in (self.path.rglob("*") if paths is None else paths) if path.is_file()]
        for path in sent:
            target = self / path.relative_to(self.path).as_posix()
            with path.open("rb") as source, self.filesystem.open_output_stream(target.key, compression=None) as file:
                shutil.copyfileobj(source, file, 2**24)
        # So that `fetch` knows them for current.
        for entry in self.files():
            if entry.place.path in sent:
                os.utime(entry.place.path, (entry.modified, entry.modified))

    def drop_copy(self) -> None:
        """This node's, of what is on S3."""
        if self.is_remote:
            shutil.rmtree(self.path, ignore_errors=True)

    def _make_room(self) -> None:
        """Only the driver hears that a checkpoint was dropped. So each node drops its least recently used."""
        if self.parent.name != "models" or not self.parent.path.is_dir():
            return
        limit = float(os.environ.get("VESTIGE_CACHE_GB") or 0) * 2**30 or shutil.disk_usage(self.parent.path).total / 4
        copies = [
            each for each in StorePath.of(self.parent.path).entries() if each.is_folder and each.place.path != self.path
        ]
        held = 0
        for copy in reversed(copies):
            held += sum(file.size for file in copy.place.files())
            if held > limit and time.time() - copy.modified > _IN_USE_SECONDS:
                with (self.parent / copy.place.name)._local_lock():
                    shutil.rmtree(copy.place.path, ignore_errors=True)
        if self.path.is_dir():
            self.path.touch()

    def _download(self, entry: Entry) -> None:
        source = self.filesystem.open_input_stream(entry.place.key, compression=None)
        with source, atomically(entry.place.path) as draft:
            with draft.open("wb") as file:
                shutil.copyfileobj(source, file, 2**24)
            os.utime(draft, (entry.modified, entry.modified))

    @contextmanager
    def _local_lock(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.name}.lock")):
            yield


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _s3(endpoint: str | None) -> Any:
    from pyarrow.fs import S3FileSystem

    # With keys and a region given, the AWS library has no cause to ask the metadata address for them.
    keys = {
        "access_key": os.environ.get("AWS_ACCESS_KEY_ID"),
        "secret_key": os.environ.get("AWS_SECRET_ACCESS_KEY"),
        "session_token": os.environ.get("AWS_SESSION_TOKEN"),
    }
    if keys["access_key"] and keys["secret_key"]:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return S3FileSystem(endpoint_override=endpoint, region=region or ("us-east-1" if endpoint else None), **keys)
