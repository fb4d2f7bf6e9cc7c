"""summary.json, a finished run's result."""

from pathlib import Path
from typing import Any

from vestige.errors import require
from vestige.files import read_versioned, write_json

FORMAT = 1
NAME = "summary.json"


def read_summary(run: Path) -> dict[str, Any]:
    require((run / NAME).exists(), f"{run} is not the folder of a finished run: it has no {NAME}.")
    return read_versioned(run / NAME, FORMAT)


def write_summary(run: Path, summary: dict[str, Any]) -> None:
    write_json(run / NAME, summary)
