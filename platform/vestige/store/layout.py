"""The store: finished work, kept by the digest of all that it depends on."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, first_line, require
from vestige.core.files import make_folder, read_versioned, write_json
from vestige.store.locks import locked
from vestige.store.places import S3, Place, cache_folder

FORMAT = 1


def default_store() -> str:
    location = os.environ.get("VESTIGE_STORE") or str(cache_folder())
    return location if "://" in location else str(Path(location).expanduser().absolute())


def tracking_uri(folder: Path) -> str:
    return f"sqlite:///{folder / 'mlflow.db'}"


@dataclass(frozen=True)
class Store:
    root: Place

    @classmethod
    def open(cls, location: str | None = None) -> "Store":
        location = location or default_store()
        require(
            "://" not in location or location.startswith(S3), f"The store must be a folder or s3://…, not {location}."
        )
        require("@" not in location or not location.startswith(S3), "Give the store's keys in AWS_… variables.")
        root = Place.of(location if "://" in location else Path(location).expanduser())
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
        manifest: Place,
        step: str,
        build: Callable[[], Mapping[str, Any]],
        before_waiting: Callable[[], None] = lambda: None,
    ) -> bool:
        """Makes the folder of `manifest` unless it is finished, and says whether this call made it.

        `build` fills the folder and returns the manifest's content. That is written last, since S3 has no rename, and
        a folder without it is unfinished. Of two jobs that need the same folder, one waits.
        """
        if manifest.exists():
            return False
        folder = manifest.parent
        with locked(self.scratch / f"{folder.name}.lock", step, before_waiting):
            if manifest.exists():
                return False
            folder.remove()
            write_json(manifest, build())
        return True

    @property
    def models(self) -> Place:
        return self.root / "models"

    @property
    def rollouts(self) -> Place:
        return self.root / "rollouts"

    @property
    def environments(self) -> Place:
        """What a benchmark builds from its data."""
        return self.root / "environments"

    @property
    def trials(self) -> Place:
        return self.root / "trials"

    @property
    def runs(self) -> Place:
        return self.root / "runs"

    @property
    def scratch(self) -> Place:
        """Work in progress. Deleting it loses no finished result."""
        return self.root / "scratch"

    @property
    def digests(self) -> Path:
        return self.root.path / "digests"

    @property
    def tracking(self) -> Path:
        """SQLite needs a disk, so for a remote store this is in the user's cache folder."""
        return self.root.path / "mlflow"
