"""Finds methods, benchmarks, data sets and builders by their module's name, or as `package.module:Class`."""

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from vestige.errors import InputError, first_line, require, suggest

T = TypeVar("T")

PACKAGES = {
    "method": "vestige_methods",
    "benchmark": "vestige_benchmarks",
    "data set": "vestige_benchmarks.datasets",
    "builder": "vestige_benchmarks.builders",
}
OURS = ("vestige", "vestige_methods", "vestige_benchmarks")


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


def audit_probes() -> ModuleType:
    return import_module("vestige_benchmarks._audit")


def find(kind: str, name: str, base: type[T], folders: Sequence[Path] = ()) -> type[T]:
    """The class that `name` stands for. A user's module may lie in one of `folders`."""
    if ":" in name:
        return _find_users(kind, name, base, folders)
    home = module(kind, name)
    (found,) = (
        value
        for value in vars(home).values()
        if inspect.isclass(value) and issubclass(value, base) and value.__module__.startswith(home.__name__)
    )
    return found


def _find_users(kind: str, name: str, base: type[T], folders: Sequence[Path]) -> type[T]:
    module_name, _, class_name = name.partition(":")
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
    try:
        found = getattr(import_module(module_name), class_name)
    except Exception as error:
        raise InputError(f"Cannot import the {kind} '{name}': {first_line(error)}") from error
    require(
        inspect.isclass(found) and issubclass(found, base),
        f"The {kind} '{name}' must be a subclass of vestige.{base.__name__}.",
    )
    return found


def users_modules(code: Any) -> list[ModuleType]:
    """The modules outside Vestige that define a function, or a class and its bases."""
    homes = dict.fromkeys(part.__module__ for part in getattr(code, "__mro__", [code]))
    skipped = (*OURS, *sys.stdlib_module_names)
    return [sys.modules[home] for home in homes if home.partition(".")[0] not in skipped]


def identity(code: Any) -> tuple[str | int, ...]:
    """What stands for a class or function in a stored key.

    Our modules raise their `VERSION` when their results change. A user's module is known by its source,
    so that an edit never meets a stale result.
    """
    return _identity(code)


@cache
def _identity(code: Any) -> tuple[str | int, ...]:
    version = getattr(sys.modules[code.__module__], "VERSION", 1)
    sources = [hashlib.sha256(_source(home, code).encode()).hexdigest() for home in users_modules(code)]
    return (f"{code.__module__}:{code.__qualname__}", version, *sources)


def _source(home: ModuleType, code: Any) -> str:
    try:
        return inspect.getsource(home)
    except (OSError, TypeError) as error:
        raise InputError(f"Define {code.__qualname__} in a .py file: its results are stored by its source.") from error
