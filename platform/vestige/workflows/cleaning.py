"""Writes the data without a request's rows, for `forget` and for teams that retrain with a script of their own."""

import filecmp
import shutil
import uuid
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

from vestige.core.console import say
from vestige.core.errors import RunError, require
from vestige.core.files import make_folder
from vestige.core.locations import is_hub_id
from vestige.data.cleaning import write_cleaned
from vestige.data.rows import Dataset
from vestige.data.source import DataSource
from vestige.data.user_files import UserFiles


def require_apart(source: DataSource, target: Path) -> None:
    if isinstance(source, UserFiles):
        own = Path(source.path).resolve()
        require(
            not (own.is_relative_to(target.resolve()) or own == target.resolve().parent),
            f"The cleaned data would go to {target}, among the data's own files. Choose another --out.",
        )


def clean(source: UserFiles, data: Dataset, target: Path) -> int:
    """Returns how many records are left out. Whatever `target` held is set aside, unless it is the same."""
    make_folder(target.parent, "the folder for the cleaned data")
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        dropped = write_cleaned(source, data, draft)
        _require_the_rest(source, data, draft)
        if target.exists() and not _are_alike(target, draft) and any(target.iterdir()):
            say(f"The earlier {target} is now {set_aside(target)}.")
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return dropped


def set_aside(folder: Path) -> Path:
    """A user may have put files of their own there, so it is not deleted."""
    for number in count(1):
        aside = folder.with_name(f"{folder.name}-earlier-{number}")
        if not aside.exists():
            break
    return folder.rename(aside)


def _require_the_rest(source: UserFiles, data: Dataset, folder: Path) -> None:
    """The copy is read again, and must have the retained rows and none of the others."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    if is_hub_id(source.path) or not files:
        return
    given = {name: split for name, split in (source.files or {}).items() if any(folder.glob(name.rstrip("/")))}
    path = folder if Path(source.path).is_dir() else files[0]
    copy = replace(source, path=str(path), files=given, forget=None, forgotten=None, take=None, limit=None, facts=None)
    found = Counter(row.fingerprint for row in copy.load(data.seed).rows())
    kept = Counter(row.fingerprint for split, rows in data.splits.items() for row in rows if "forg" not in split)
    missing = Counter(row.fingerprint for row in data.rows("retain")) - found
    if missing or any(found[row.fingerprint] > kept[row.fingerprint] for row in data.rows("forget", "forgotten")):
        raise RunError(f"A copy of {source.path} without the rows did not read back as it should, and is not kept.")


def _are_alike(first: Path, second: Path) -> bool:
    names, others = (
        sorted(path.relative_to(each) for path in each.rglob("*") if path.is_file()) for each in (first, second)
    )
    return names == others and all(filecmp.cmp(first / name, second / name, shallow=False) for name in names)
