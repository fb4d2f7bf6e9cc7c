"""What in the store is Vestige's own, and what of that can go. The folder may hold a user's files too."""

import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from vestige.core.errors import require
from vestige.core.files import DRAFT
from vestige.evaluation.setup import read_environment
from vestige.inference.rollouts import SCHEMA
from vestige.models.files import MANIFEST
from vestige.results.folder import TUNE, TUNE_FILES
from vestige.results.summary import NAME, finished_summary
from vestige.store import migrations
from vestige.store.layout import AREAS, JOB, Store
from vestige.store.parts import parts_in, read_part
from vestige.store.paths import Entry, StorePath
from vestige.training.manifest import find_damage, read_manifest

DAY = 86_400
_KEY = re.compile(r"[0-9a-f]{32}")
_RUN = re.compile(r".*-\d{8}-\d{6}-[0-9a-f]{4}")
DRAFTS = rf"(samples/)?{DRAFT.pattern}|\.drafts-\w{{8}}/\d+"
"""What a killed job leaves half written in a results folder."""
_IS_FINISHED: dict[str, Callable[[StorePath], Any]] = {
    "models": read_manifest,
    "rollouts": lambda folder: any(_is_rollouts(part) for part in parts_in(folder)),
    "environments": read_environment,
    "trials": lambda folder: finished_summary(folder / NAME),
    "runs": lambda folder: finished_summary(folder / NAME),
    "scratch": lambda _: False,
}


def ours(store: Store, area: str) -> list[StorePath]:
    """The folders that Vestige made there. None lies behind a symbolic link."""
    entries = [] if is_linked(store, store.root / area) else (store.root / area).entries()
    return [entry.place for entry in entries if entry.is_folder and _is_ours(store, area, entry.place)]


def is_linked(store: Store, place: StorePath) -> bool:
    """Whether the way to it leaves the store."""
    return not place.path.resolve().is_relative_to(store.root.path.resolve())


def links(store: Store) -> list[str]:
    """Those that stand where Vestige's own folders would."""
    areas = [store.root / name for name in AREAS]
    found = [place for place in (*areas, StorePath.of(store.tracking), store.ledger) if is_linked(store, place)]
    entries = (entry for area in areas if area not in found for entry in area.entries() if entry.is_link)
    within = [
        *(run / name for run in ours(store, "runs") for name in ("samples", "trials")),
        StorePath.of(store.tracking / "artifacts"),
    ]
    found += [place for place in within if place.path.is_symlink()]
    return [
        *map(str, found),
        *(str(e.place) for e in entries if _KEY.fullmatch(e.place.name) or _RUN.fullmatch(e.place.name)),
    ]


def remove(store: Store, place: StorePath) -> None:
    """A checkpoint's folder keeps what a user has added to it."""
    manifest = read_manifest(place) if place.parent == store.models else None
    if manifest:
        (place / MANIFEST).remove()
    written = manifest and manifest["files"]
    for entry in place.entries() if written else ():
        if entry.place.name in (written or ()):
            entry.place.remove()
    if not (written and place.entries()):
        place.remove()
    store.mark_of(place).remove()


def size_of(files: list[Entry]) -> int:
    return sum(entry.size for entry in files)


def checkpoints(store: Store) -> Iterator[tuple[StorePath, dict[str, Any]]]:
    return ((folder, manifest) for folder in ours(store, "models") if (manifest := read_manifest(folder)))


def describe(store: Store) -> dict[str, Any]:
    areas = {name: ours(store, name) for name in AREAS}
    tracking = StorePath.of(store.tracking)
    sizes = {name: (len(own), sum(size_of(folder.files()) for folder in own)) for name, own in areas.items()}
    sizes["mlflow"] = sum(entry.is_folder for entry in tracking.entries()), size_of(tracking.files())
    return {
        "store": str(store.root),
        "areas": {name: {"entries": entries, "bytes": size} for name, (entries, size) in sizes.items()},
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


def require_no_job(store: Store, command: str) -> None:
    require(
        not store.at_work(),
        f"A job is running on the store {store.root}, and {command} could remove what it uses. Wait for its end.",
    )


def prunable(store: Store, older_than_days: float | None) -> list[StorePath]:
    """Leftovers that no job has touched for a day, and what is damaged. With an age, also finished work but results."""
    if older_than_days is not None:
        require_no_job(store, "--older-than")
    found, at_work = [], store.at_work()
    for area in AREAS:
        for folder in ours(store, area):
            idle = time.time() - max((entry.modified for entry in folder.entries(recursive=True)), default=0)
            # A running job's results and answers have no lock of their own.
            is_busy = folder.name in at_work or (at_work and area in ("runs", "rollouts"))
            is_leftover = idle > DAY and not is_busy and area != "rollouts" and not _IS_FINISHED[area](folder)
            is_old = older_than_days is not None and area != "runs" and idle >= older_than_days * DAY
            if area == "rollouts" and not (is_old and _holds_only_parts(folder)):
                found += [part for part in parts_in(folder) if is_old or read_part(part) is None]
            elif area == "runs" and is_leftover:
                found += written_results(folder)
            elif is_old or is_leftover or (area == "models" and not at_work and _is_damaged(store, folder)):
                found.append(folder)
    bases = {base_of(folder) for folder, _ in checkpoints(store) if folder not in found}
    return [place for place in found if place.name not in bases]


def written_results(run: StorePath) -> list[StorePath]:
    """The whole folder, unless a user has added to it."""
    results = r"summary\.json|job\.yaml|report\.html|evidence\.(json|html)"
    written = rf"(seeds/\d+/)?((trials/\d+/)?({results}|samples/part-\d+\.parquet|{DRAFTS})|{TUNE}/{TUNE_FILES})"
    files = [entry.place for entry in run.entries(recursive=True) if not entry.is_folder]
    own = [file for file in files if re.fullmatch(written, file.location.removeprefix(f"{run}/"))]
    return [run] if own == files else own


def _is_ours(store: Store, area: str, folder: StorePath) -> bool:
    if area == "scratch":
        is_progress = any(re.fullmatch(r"step-\d+|progress\.json", entry.place.name) for entry in folder.entries())
        return bool(JOB.fullmatch(folder.name) or (_KEY.fullmatch(folder.name) and is_progress))
    if not (_RUN if area == "runs" else _KEY).fullmatch(folder.name):
        return False
    is_marked = store.mark_of(folder).exists() or migrations.is_unmarked_folder(folder, store.scratch)
    return is_marked or bool(_IS_FINISHED[area](folder))


def _is_rollouts(part: StorePath) -> bool:
    table = read_part(part)
    return table is not None and table.column_names[:4] == SCHEMA.names[:4]


def _holds_only_parts(folder: StorePath) -> bool:
    return len(parts_in(folder)) == sum(not DRAFT.fullmatch(entry.place.name) for entry in folder.entries())


def _is_damaged(store: Store, checkpoint: StorePath) -> bool:
    """On S3, looking would mean fetching every checkpoint."""
    manifest = None if checkpoint.is_remote else read_manifest(checkpoint)
    return bool(manifest and find_damage(checkpoint.path, manifest, store.digests))


def base_of(checkpoint: StorePath) -> str | None:
    """An adapter is nothing without it."""
    config = checkpoint / "adapter_config.json"
    found = re.search(rb'"base_model_name_or_path": "[^"]*?([^"/]*)"', config.read()) if config.exists() else None
    return found[1].decode() if found else None
