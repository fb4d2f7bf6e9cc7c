"""Job values that name a file, a folder or something on the Hugging Face Hub."""

import os
import re
from pathlib import Path
from typing import Annotated

from vestige.core.errors import require

LocalPath = Annotated[str, "path"]
"""Made absolute when the job is read."""
PathOrHubId = Annotated[str, "path or hub id"]
"""Made absolute when the job is read, unless it names no file and could be a hub id."""

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE = re.compile(r".*\.(csv|tsv|txt|md|json|jsonl|ndjson|parquet|xlsx|gz|bz2|xz|zst|zip)", re.IGNORECASE)


def resolve(text: str, folder: Path, may_be_hub_id: bool) -> str:
    if "://" in text:
        return text
    require(
        "\n" not in text and "\0" not in text and all(len(os.fsencode(part)) < 256 for part in text.split("/")),
        f"A value of {len(text):,} characters stands where a path must. Save the data as a file, and give its path.",
    )
    path = folder / Path(text).expanduser()
    if may_be_hub_id and not path.exists() and _HUB_ID.fullmatch(text) and not _FILE.fullmatch(text):
        return text
    return os.path.normpath(path)


def is_hub_id(location: str) -> bool:
    return not Path(location).is_absolute() and "://" not in location
