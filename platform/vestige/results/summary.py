"""summary.json, a finished run's result."""

from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar

from pydantic import TypeAdapter, ValidationError

from vestige.core.errors import InputError, require
from vestige.core.files import File, read_finished, read_versioned, write_json
from vestige.results.schema import RunResult
from vestige.store import migrations

T = TypeVar("T")
FORMAT = 2
NAME = "summary.json"
_KEYS = ("name", "models", "steps", "provenance")
_adapter: Any = cache(TypeAdapter)


class Summary(TypedDict):
    """What `vestige.run` returns: the content of summary.json."""

    format: int
    name: str
    path: str
    models: dict[str, dict[str, Any]]
    checkpoints: list[dict[str, Any]]
    steps: list[dict[str, Any]]
    provenance: dict[str, Any]
    mlflow: dict[str, Any]
    not_computed: dict[str, str]
    invalid: dict[str, list[str]]
    audit: NotRequired[dict[str, Any]]
    trials: NotRequired[list[dict[str, Any]]]
    sweep: NotRequired[dict[str, Any]]
    search: NotRequired[dict[str, Any]]
    seeds: NotRequired[dict[str, Any]]
    curves: NotRequired[list[dict[str, Any]]]


def as_json(record: object) -> Any:
    return _adapter(type(record)).dump_python(record, mode="json", exclude_defaults=True)


def from_json(kind: type[T], content: Any) -> T:
    record: T = _adapter(kind).validate_python(content)
    return record


def read_summary(run: Path) -> RunResult:
    require((run / NAME).exists(), f"{run} is not the folder of a finished run: it has no {NAME}.")
    content = read_versioned(run / NAME, FORMAT, _KEYS)
    try:
        return from_json(RunResult, migrations.summary(content))
    except (ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{run / NAME} is not as Vestige wrote it. Run the job again.") from error


def finished_summary(file: Path | File) -> dict[str, Any] | None:
    """None if it is missing, damaged or not ours."""
    return read_finished(file, FORMAT, _KEYS)


def write_summary(result: RunResult) -> None:
    write_json(Path(result.path, NAME), as_json(result), private=True)
