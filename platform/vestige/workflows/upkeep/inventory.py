"""What the store holds, and what of it can go."""

import json
import time
from collections.abc import Iterator
from typing import Any

from vestige.core.files import read_versioned
from vestige.data.built import RECORD
from vestige.inference.rollouts import parts_in, read_part
from vestige.models.files import MANIFEST
from vestige.results.summary import NAME
from vestige.store.layout import Store
from vestige.store.places import Entry, Place
from vestige.training.lineage import MANIFEST_FORMAT

DAY = 86_400
AREAS = ("models", "rollouts", "environments", "trials", "runs", "scratch")
_WRITTEN_LAST = {"models": MANIFEST, "environments": RECORD, "trials": NAME, "runs": NAME}


def folders(area: Place) -> list[Place]:
    return [entry.place for entry in area.entries() if entry.is_folder]


def size_of(files: list[Entry]) -> int:
    return sum(entry.size for entry in files)


def checkpoints(store: Store) -> Iterator[tuple[Place, dict[str, Any]]]:
    for folder in folders(store.models):
        if (folder / MANIFEST).exists():
            yield folder, read_versioned(folder / MANIFEST, MANIFEST_FORMAT)


def describe(store: Store) -> dict[str, Any]:
    areas = {name: store.root / name for name in AREAS} | {"mlflow": Place.of(store.tracking)}
    return {
        "store": str(store.root),
        "areas": {
            name: {"entries": len(folders(area)), "bytes": size_of(area.files())} for name, area in areas.items()
        },
        "checkpoints": [
            {
                "path": str(folder),
                "step": manifest["step"],
                "method": manifest["method"]["class"],
                "created": manifest["created"],
                "bytes": size_of(folder.files()),
            }
            for folder, manifest in checkpoints(store)
        ],
    }


def prunable(store: Store, older_than_days: float | None) -> list[Place]:
    """Leftovers that no job has touched for a day, and damaged parts. With an age, also finished work but results."""
    found = []
    for name in AREAS:
        for folder in folders(store.root / name):
            idle = time.time() - max((entry.modified for entry in folder.entries(recursive=True)), default=0)
            is_leftover = name == "scratch" or (name in _WRITTEN_LAST and not (folder / _WRITTEN_LAST[name]).exists())
            is_old = older_than_days is not None and name != "runs" and idle >= older_than_days * DAY
            if is_old or (is_leftover and idle > DAY):
                found.append(folder)
            elif name == "rollouts":
                found += [part for part in parts_in(folder) if read_part(part) is None]
    bases = {_base_of(folder) for folder, _ in checkpoints(store) if folder not in found}
    return [place for place in found if place.name not in bases]


def _base_of(checkpoint: Place) -> str | None:
    """An adapter is nothing without it."""
    config = checkpoint / "adapter_config.json"
    return json.loads(config.read())["base_model_name_or_path"].rpartition("/")[2] if config.exists() else None
