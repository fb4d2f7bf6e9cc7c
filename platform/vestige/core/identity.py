"""What stands for a class or a function in a stored key: a fixed name for ours, and the source for a user's."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from vestige.core.digests import digest
from vestige.core.errors import InputError

T = TypeVar("T")

OURS = ("vestige", "vestige_methods", "vestige_benchmarks")

_NOT_A_USERS = frozenset({*OURS, *sys.stdlib_module_names})
_MARK = "_stored_as"


def stored_as(name: str, version: int = 1) -> Callable[[T], T]:
    """Gives a method or an episode the name under which its work is stored, wherever its code moves.

    Never change the name. Raise `version` when the results change, so that stored ones are not reused.
    """

    def mark(code: T) -> T:
        setattr(code, _MARK, (name, version))
        return code

    return mark


def identity(code: Any) -> tuple[str | int, ...]:
    """A name and a version, then a digest of each of the user's files, so that an edit never meets a stale result."""
    return _identity(code)


@cache
def _identity(code: Any) -> tuple[str | int, ...]:
    by_place = f"{code.__module__}:{code.__qualname__}", getattr(import_module(code.__module__), "VERSION", 1)
    return (*vars(code).get(_MARK, by_place), *_source_digests(code))


def with_source(key: str, code: Any) -> str:
    """The key of something that `code` makes: as it is for our code, and joined with the source for a user's."""
    return digest(key, _source_digests(code)) if _homes(code) else key


def users_modules(code: Any) -> list[ModuleType]:
    """The loaded modules of a user's that the code needs."""
    return [*_homes(code), *(sys.modules[name] for name in _imported_files(code) if name in sys.modules)]


def _homes(code: Any) -> list[ModuleType]:
    """The modules outside Vestige that define a function, or a class and its bases."""
    names = dict.fromkeys(part.__module__ for part in getattr(code, "__mro__", [code]))
    return [import_module(name) for name in names if name.partition(".")[0] not in _NOT_A_USERS]


@cache
def _source_digests(code: Any) -> list[str]:
    sources = [_source(home, code).encode() for home in _homes(code)]
    sources += [path.read_bytes() for _, path in sorted(_imported_files(code).items())]
    return [hashlib.sha256(source).hexdigest() for source in sources]


def _source(home: ModuleType, code: Any) -> str:
    try:
        return inspect.getsource(home)
    except (OSError, TypeError) as error:
        raise InputError(f"Define {code.__qualname__} in a .py file: its results are stored by its source.") from error


@cache
def _imported_files(code: Any) -> dict[str, Path]:
    """The user's further modules, at any depth. They are read from the source, which also shows a late import."""
    homes = {home.__name__: home for home in _homes(code)}
    own_packages = {name.partition(".")[0] for name in homes}
    unread: list[tuple[str | bytes, str]] = [(_source(home, code), home.__package__ or "") for home in homes.values()]
    found: dict[str, Path] = {}
    while unread:
        for name in _imports_in(*unread.pop()):
            if name not in homes and name not in found and (path := _users_file(name, own_packages)):
                found[name] = path
                unread.append((path.read_bytes(), name if path.stem == "__init__" else name.rpartition(".")[0]))
    return found


def _imports_in(source: str | bytes, package: str) -> Iterator[str]:
    """With the packages above them. After `from`, a name may be a module too."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            if node.level > len(package.split(".")) * bool(package):
                continue
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{parent}.{name}" for name in names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))


def _users_file(name: str, own_packages: set[str]) -> Path | None:
    """None for what is no module, and for an installed library that does not itself hold the code."""
    top, *inner = name.split(".")
    spec = None if top in _NOT_A_USERS or top == "__main__" else find_spec(top)
    if spec is None:
        return None
    folders = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    paths = [path for each in folders for path in (each / "__init__.py", each.with_suffix(".py"))]
    for path in paths if inner else [Path(spec.origin or "")]:
        is_library = top not in own_packages and not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        if path.suffix == ".py" and path.is_file() and not is_library:
            return path
    return None
