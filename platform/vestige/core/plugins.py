"""Finds methods, benchmarks, channels, data sets and builders by their module's name, or as `package.module:Class`."""

import inspect
import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from vestige.core.errors import InputError, first_line, require, suggest
from vestige.core.users_code import import_current

T = TypeVar("T")

PACKAGES = {
    "method": "vestige_methods",
    "benchmark": "vestige_benchmarks",
    "channel": "vestige_benchmarks.channels",
    "data set": "vestige_benchmarks.datasets",
    "builder": "vestige_benchmarks.builders",
}


def names(kind: str) -> list[str]:
    package = import_module(PACKAGES[kind])
    return sorted(
        module.name
        for module in pkgutil.iter_modules(package.__path__)
        if not module.name.startswith("_") and f"{package.__name__}.{module.name}" not in PACKAGES.values()
    )


def module(kind: str, name: str) -> ModuleType:
    name = name.lower() if name.isascii() else name
    require(name in names(kind), f"Unknown {kind} '{name}'. {suggest(name, names(kind))}")
    return import_module(f"{PACKAGES[kind]}.{name}")


def find(kind: str, name: str, base: type[T], folders: Sequence[Path] = ()) -> type[T]:
    """The class that `name` stands for. A user's module may lie in one of `folders`."""
    if ":" in name:
        return _find_users(kind, name, base, folders)
    home = module(kind, name)
    (found,) = (
        value
        for value in vars(home).values()
        if inspect.isclass(value)
        and not value.__name__.startswith("_")
        and issubclass(value, base)
        and value.__module__.startswith(home.__name__)
    )
    return found


def _find_users(kind: str, name: str, base: type[T], folders: Sequence[Path]) -> type[T]:
    module_name, _, class_name = name.partition(":")
    try:
        found = getattr(import_current(module_name, folders), class_name)
    except Exception as error:
        raise InputError(f"Cannot import the {kind} '{name}': {first_line(error)}") from error
    require(
        inspect.isclass(found) and issubclass(found, base),
        f"The {kind} '{name}' must be a subclass of vestige.{base.__name__}.",
    )
    return found
