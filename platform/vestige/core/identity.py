"""What stands for a class or a function in a stored key: a fixed name for ours, and the source for a user's."""

import hashlib
import sys
import uuid
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from vestige.core.cells import STAMP, cell_digest, is_in_a_cell
from vestige.core.digests import digest
from vestige.core.errors import require
from vestige.core.users_code import NOT_A_USERS, as_imported, imported_files

T = TypeVar("T")

_MARK = "_stored_as"
_PROCESS = uuid.uuid4().hex


def stored_as(name: str, version: int = 1) -> Callable[[T], T]:
    """Gives a method or an episode the name under which its work is stored, wherever its code moves.

    Args:
        name: Never change it.
        version: Raise it when the results change, so that stored ones are not reused.

    Returns:
        A decorator.
    """

    def mark(code: T) -> T:
        setattr(code, _MARK, (name, version))
        return code

    return mark


def identity(code: Any) -> tuple[str | int, ...]:
    """A name and a version, then a digest of each of the user's files, so that an edit never meets a stale result."""
    if code.__module__ != "__main__":
        return _identity(code)
    # A worker has a main module of its own, so the code takes its identity along.
    process, stamped = vars(code).get(STAMP, (_PROCESS, ()))
    if process == _PROCESS:
        stamped = (f"__main__:{code.__qualname__}", cell_digest(code)) if is_in_a_cell(code) else _identity(code)
        setattr(code, STAMP, (_PROCESS, stamped))
    return cast("tuple[str | int, ...]", stamped)


@cache
def _identity(code: Any) -> tuple[str | int, ...]:
    by_place = f"{code.__module__}:{code.__qualname__}", getattr(import_module(code.__module__), "VERSION", 1)
    return (*vars(code).get(_MARK, by_place), *_source_digests(code))


def with_source(key: str, code: Any) -> str:
    """The key of something that `code` makes: as it is for our code, and joined with the source for a user's."""
    if is_in_a_cell(code):
        return digest(key, identity(code))
    return digest(key, _source_digests(code)) if _homes(code) else key


def users_modules(code: Any) -> list[ModuleType]:
    """The loaded modules of a user's that the code needs."""
    if is_in_a_cell(code):
        return []
    return [*_homes(code), *(sys.modules[name] for name in _imported_files(code) if name in sys.modules)]


def _homes(code: Any) -> list[ModuleType]:
    """The modules outside Vestige that define a function, or a class and its bases."""
    names = dict.fromkeys(part.__module__ for part in getattr(code, "__mro__", [code]))
    return [import_module(name) for name in names if name.partition(".")[0] not in NOT_A_USERS]


@cache
def _source_digests(code: Any) -> list[str]:
    sources = [_source(home, code).encode() for home in _homes(code)]
    sources += [as_imported(path) for _, path in sorted(_imported_files(code).items())]
    return [hashlib.sha256(source).hexdigest() for source in sources]


def _source(home: ModuleType, code: Any) -> str:
    path = Path(getattr(home, "__file__", None) or "")
    require(
        path.suffix == ".py" and path.is_file(),
        f"Define {code.__qualname__} in a .py file: its results are stored by its source.",
    )
    text = decode_source(as_imported(path))
    return text if text.endswith("\n") or not text else f"{text}\n"


@cache
def _imported_files(code: Any) -> dict[str, Path]:
    homes = _homes(code)
    for home in homes:
        _source(home, code)
    return imported_files({home.__name__: Path(home.__file__ or "") for home in homes}, as_imported)
