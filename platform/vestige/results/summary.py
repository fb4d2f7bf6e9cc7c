"""summary.json, a finished run's result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from vestige.core.errors import require
from vestige.core.files import File, read_finished, read_versioned, write_json

FORMAT = 1
NAME = "summary.json"
_KEYS = ("name", "models", "steps", "provenance")
AnySummary = Mapping[str, Any]
"""One that may be unfinished, or read from an earlier release."""


class Summary(TypedDict):
    """What `vestige.run` returns: the content of summary.json."""

    format: int
    name: str
    path: str
    models: dict[str, dict[str, Any]]
    steps: list[dict[str, Any]]
    provenance: dict[str, Any]
    mlflow: dict[str, Any]
    not_computed: dict[str, str]
    audit: NotRequired[dict[str, Any]]
    trials: NotRequired[list[dict[str, Any]]]
    sweep: NotRequired[dict[str, Any]]
    search: NotRequired[dict[str, Any]]
    seeds: NotRequired[dict[str, Any]]
    curves: NotRequired[list[dict[str, Any]]]


def read_summary(run: Path) -> dict[str, Any]:
    require((run / NAME).exists(), f"{run} is not the folder of a finished run: it has no {NAME}.")
    return read_versioned(run / NAME, FORMAT, _KEYS)


def finished_summary(file: Path | File) -> dict[str, Any] | None:
    """None if it is missing, damaged or not ours."""
    return read_finished(file, FORMAT, _KEYS)


def write_summary(run: Path, summary: dict[str, Any]) -> None:
    write_json(run / NAME, summary, private=True)


def shown_folder(summary: AnySummary) -> Path:
    """Where its samples and its evidence are. A run over seeds has a folder for each, and shows one."""
    return Path(summary["path"], *(["seeds", str(summary["seeds"]["shown"])] if "seeds" in summary else []))


def chosen_of(summary: AnySummary) -> dict[str, Any]:
    """The unlearned model, or a sweep's best, with its audit."""
    if "trials" in summary:
        return {} if summary["sweep"]["best"] is None else summary["trials"][summary["sweep"]["best"]]
    return {**summary["models"].get("unlearned", {}), "audit": summary.get("audit")}


def verdict_of(summary: AnySummary) -> str | None:
    return (chosen_of(summary).get("audit") or {}).get("verdict")


def main_model(summary: AnySummary) -> str:
    return str(next(name for name in ("unlearned", "original", *summary["models"]) if name in summary["models"]))


def without_subjects(value: Any) -> Any:
    """For a server that gets no text: a subject's id can be a person's name."""
    if isinstance(value, dict):
        return {
            key: without_subjects(item) for key, item in value.items() if not key.endswith(("subjects", "mentions"))
        }
    return [without_subjects(item) for item in value] if isinstance(value, list) else value
