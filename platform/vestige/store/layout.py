"""The store: finished work, kept by the digest of all that it depends on."""

import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vestige.core.console import say
from vestige.core.errors import InputError, first_line, require
from vestige.core.files import make_folder, read_versioned, write_json
from vestige.store.locks import is_held, locked
from vestige.store.paths import S3, StorePath, cache_folder

FORMAT = 1
AREAS = ("models", "rollouts", "environments", "trials", "runs", "scratch")
_LEDGER = ".vestige"
_UPKEEP = "vestige-upkeep.lock"
JOB = re.compile(r"run-[0-9a-f]{32}")
"""The name of a running job's folder in `scratch`."""


def default_store() -> str:
    location = os.environ.get("VESTIGE_STORE") or str(cache_folder())
    return location if "://" in location else str(Path(location).expanduser().absolute())


def tracking_uri(folder: Path) -> str:
    return f"sqlite:///{folder / 'mlflow.db'}"


@dataclass(frozen=True)
class Store:
    root: StorePath

    @classmethod
    def open(cls, location: str | None = None) -> "Store":
        location = location or default_store()
        require(
            "://" not in location or location.startswith(S3), f"The store must be a folder or s3://…, not {location}."
        )
        require("@" not in location or not location.startswith(S3), "Give the store's keys in AWS_… variables.")
        root = StorePath.of(location if "://" in location else Path(location).expanduser())
        make_folder(root.path, "the store")
        marker = root / "store.json"
        try:
            if marker.exists():
                read_versioned(marker, FORMAT)
            else:
                write_json(marker, {"format": FORMAT})
        except OSError as error:
            raise InputError(f"Cannot use the store {root}: {first_line(error)}") from error
        return cls(root)

    def make_once(
        self,
        manifest: StorePath,
        step: str,
        build: Callable[[], Mapping[str, Any]],
        is_finished: Callable[[], bool],
    ) -> bool:
        """Makes the folder of `manifest` unless it is finished, and says whether this call made it.

        `build` fills the folder and returns the manifest's content. That is written last, since S3 has no rename, and
        a folder without a readable one is unfinished. Of two jobs that need the same folder, one waits.
        """

        if is_finished():
            return False
        folder = manifest.parent
        with locked(
            self.scratch / f"{folder.name}.lock", lambda: say(f"{step}: waiting for another job that is doing the same")
        ):
            if is_finished():
                return False
            self.mark(folder)
            folder.remove()
            write_json(manifest, build())
        return True

    def mark(self, folder: StorePath) -> None:
        """Records, before the folder is made, that it is ours. The store may lie among a user's own files."""
        self._close(folder.parent)
        if not self.mark_of(folder).exists():
            write_json(self.mark_of(folder), {"format": FORMAT})

    def mark_of(self, folder: StorePath) -> StorePath:
        return self.ledger / "made" / folder.parent.name / folder.name

    @contextmanager
    def in_use(self) -> Iterator[StorePath]:
        """Shows that a job is running, and yields a scratch folder of its own, which is removed afterwards."""
        folder = self.scratch / f"run-{uuid.uuid4().hex}"
        lock = StorePath(f"{folder}.lock")
        with ExitStack() as stack:
            stack.callback(_try_to_remove, lock)
            with self.closed_to_jobs():
                stack.enter_context(locked(lock))
            stack.callback(_try_to_remove, folder)
            yield folder

    def closed_to_jobs(self) -> AbstractContextManager[None]:
        """No job starts meanwhile."""
        self._close(self.scratch)
        return locked(self.ledger / _UPKEEP)

    def _close(self, area: StorePath) -> None:
        """The store's own folder may have been there before, and open to others."""
        for each in (area, self.ledger):
            make_folder(each.path, "a folder of the store")

    def at_work(self) -> set[str]:
        """The names of the running jobs, and of the folders that they are making."""
        locks = [entry.place for entry in self.scratch.entries() if entry.place.name.endswith(".lock")]
        # On S3 a lock is tried by writing to it, so only ours are.
        ours = [lock for lock in locks if not lock.is_remote or re.fullmatch(r"(run-)?[0-9a-f]{32}\.lock", lock.name)]
        return {lock.name.removesuffix(".lock") for lock in ours if is_held(lock)}

    @property
    def ledger(self) -> StorePath:
        """What the store made, and whose data that holds."""
        return self.root / _LEDGER

    @property
    def models(self) -> StorePath:
        return self.root / "models"

    @property
    def rollouts(self) -> StorePath:
        return self.root / "rollouts"

    @property
    def environments(self) -> StorePath:
        """What a benchmark builds from its data."""
        return self.root / "environments"

    @property
    def trials(self) -> StorePath:
        return self.root / "trials"

    @property
    def runs(self) -> StorePath:
        return self.root / "runs"

    @property
    def scratch(self) -> StorePath:
        """Work in progress. Deleting it loses no finished result."""
        return self.root / "scratch"

    @property
    def digests(self) -> Path:
        return self.root.path / "digests"

    @property
    def tracking(self) -> Path:
        """SQLite needs a disk, so for a remote store this is in the user's cache folder."""
        return self.root.path / "mlflow"


def _try_to_remove(place: StorePath) -> None:
    """Failing to tidy up must not hide the job's result or its error."""
    with suppress(OSError):
        place.remove()
