"""vestige.json, which is written last into a checkpoint and says what its files must be."""

from pathlib import Path
from typing import Any

from vestige.core.errors import InputError, require, some
from vestige.core.files import read_finished, read_versioned
from vestige.models.files import MANIFEST, digest_file
from vestige.models.saved import read_shapes
from vestige.store import migrations
from vestige.store.paths import StorePath

MANIFEST_FORMAT = 2
"""Since 2, an exported one may have a `record` in the place of those who were removed."""
_KEYS = ("step", "method", "trained_on", "inherited", "created", "removed", "curve")


def read_manifest(checkpoint: StorePath) -> dict[str, Any] | None:
    """None for one that is unfinished."""
    manifest = read_finished(checkpoint / MANIFEST, MANIFEST_FORMAT, _KEYS)
    return manifest and migrations.checkpoint(manifest)


def digest_files(folder: Path, memos: Path) -> dict[str, str]:
    return {path.name: digest_file(path, memos) for path in sorted(folder.iterdir()) if path.name != MANIFEST}


def find_damage(folder: Path, manifest: dict[str, Any], memos: Path) -> str | None:
    """What is no longer as it was written."""
    if manifest["files"]:
        changed = [
            name
            for name, expected in manifest["files"].items()
            if not (folder / name).is_file() or digest_file(folder / name, memos) != expected
        ]
        return f"{some(changed)} changed since it was trained" if changed else None
    # Without digests, only a file that is cut short shows.
    try:
        return None if [read_shapes(path) for path in folder.glob("*.safetensors")] else "it has no weights"
    except InputError as error:
        return str(error).rstrip(".")


def require_whole(folder: Path) -> None:
    """For a model that a user names. Outside a store, it is theirs to change."""
    store = folder.parent.parent
    if (folder / MANIFEST).exists():
        # It says who was removed, so one that cannot be read is an error anywhere.
        read_versioned(folder / MANIFEST, MANIFEST_FORMAT, ["removed"])
    manifest = read_manifest(StorePath.of(folder))
    if manifest and folder.parent.name == "models" and (store / "store.json").exists():
        damage = find_damage(folder, manifest, store / "digests")
        require(not damage, f"The checkpoint {folder} is damaged: {damage}. Run the job that made it again.")
