"""The store: finished work, kept by the digest of all that it depends on."""

import os
from dataclasses import dataclass
from pathlib import Path

from vestige.errors import require
from vestige.files import make_folder, read_versioned, write_json

FORMAT = 1


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vestige"


def default_store() -> str:
    location = os.environ.get("VESTIGE_STORE") or str(cache_folder())
    return location if "://" in location else str(Path(location).expanduser().absolute())


def tracking_uri(folder: Path) -> str:
    return f"sqlite:///{folder / 'mlflow.db'}"


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, location: str) -> "Store":
        require("://" not in location, f"The store must be a folder that every node sees, not {location}.")
        root = Path(location)
        make_folder(root, "the store")
        marker = root / "store.json"
        if marker.exists():
            read_versioned(marker, FORMAT)
        else:
            write_json(marker, {"format": FORMAT})
        return cls(root)

    def model(self, key: str) -> Path:
        return self.root / "models" / key

    def rollouts(self, key: str) -> Path:
        return self.root / "rollouts" / key

    def scratch(self, key: str) -> Path:
        """Work in progress. Deleting it loses no finished result."""
        return self.root / "scratch" / key

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def digests(self) -> Path:
        return self.root / "digests"

    @property
    def tracking(self) -> Path:
        return self.root / "mlflow"
