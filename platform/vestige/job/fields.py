"""Fills a dataclass from a section of the job, strictly, and turns it back into one."""

from collections.abc import Collection
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from vestige.core import locations
from vestige.core.errors import InputError, require, suggest
from vestige.core.sections import keys_of
from vestige.job.text import Scalar

T = TypeVar("T")


def mapping(section: Any, where: str) -> dict[str, Any]:
    require(isinstance(section, dict), f"{where} must be a mapping of keys to values, not {_shown(section)}.")
    return dict(section)


def refuse_unknown(section: dict[str, Any], known: Collection[str], where: str) -> None:
    for key, value in section.items():
        # Null takes a key away, as when an override changes the method and drops the old one's setting.
        if key not in known and value is not None:
            raise InputError(f"Unknown key '{_join(where, key)}'. {suggest(key, known)}")


def fill(cls: type[T], section: Any, where: str, siblings: Collection[str] = ()) -> T:
    """An instance of the dataclass. `siblings` are keys of the same section that something else reads."""
    given = mapping(section, where)
    refuse_unknown(given, [*keys_of(cls), *siblings], where)
    hints = get_type_hints(cls, include_extras=True)
    if hasattr(cls, "verbatim_keys"):
        hints |= dict.fromkeys(cls.verbatim_keys(_unwrap(given, "text")), str)  # type: ignore[attr-defined]
    values = {}
    for field in fields(cls):  # type: ignore[arg-type]
        if field.init and given.get(field.name) is not None:
            values[field.name] = read(hints[field.name], given[field.name], _join(where, field.name))
        elif field.init and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"{_join(where, field.name)} is missing.")
    try:
        return cls(**values)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error


def read(hint: Any, value: Any, where: str) -> Any:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    for option in options:
        if isinstance(option, type) and is_dataclass(option):
            return fill(option, with_shorthand(option, value), where)
        if option in (locations.LocalPath, locations.PathOrHubId):
            require(isinstance(value, Scalar) and bool(value.text), f"{where} must be a path, not {_shown(value)}.")
            value.taken = locations.resolve(value.text, value.folder, option == locations.PathOrHubId)
            return value.taken
    if isinstance(value, Scalar) and all(
        get_origin(option) in (tuple, list) or option is type(None) for option in options
    ):
        value = [value]
    is_truth = any(isinstance(item, Scalar) and isinstance(item.value, bool) for item in _flat(value))
    adapter: TypeAdapter[Any] = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
    # Trying the value first would read `epochs: true` as 1.
    attempts = ["text"] if is_truth and not {bool, Any} & {*options} else ["value", "text"]
    problems = []
    for reading in attempts:
        try:
            found = adapter.validate_python(_unwrap(value, reading))
        except ValidationError as error:
            problems.append(error.errors()[0]["msg"].removeprefix("Input ").partition(", unable")[0])
        else:
            for item in _flat(value):
                if isinstance(item, Scalar):
                    item.taken = getattr(item, reading)
            return found
    raise InputError(f"{where} {problems[0]}, but it is {_shown(value)}.")


def with_shorthand(cls: Any, value: Any) -> Any:
    """A lone value stands for the class's `shorthand` key, as a path does for a model."""
    return {cls.shorthand: value} if isinstance(value, Scalar) and hasattr(cls, "shorthand") else value


def _flat(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _unwrap(value: Any, reading: str) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap(item, reading) for key, item in value.items()}
    if isinstance(value, list):
        return [_unwrap(item, reading) for item in value]
    return getattr(value, reading) if isinstance(value, Scalar) else value


def _shown(value: Any) -> str:
    return "empty" if value is None else repr(_unwrap(value, "text"))


def _join(where: str, key: str) -> str:
    return f"{where}.{key}" if where else key
