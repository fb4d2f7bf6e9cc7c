"""Code that was typed into a notebook or a prompt, and so has no file by which its results could be stored."""

import hashlib
import inspect
import sys
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from vestige.core.digests import digest
from vestige.core.errors import InputError, first_line

_BY_THE_CLASS = ("__dict__", "__weakref__", "__dataclass_fields__", "__dataclass_params__", "__annotations__")
STAMP = "_stored_by"


def is_in_a_cell(code: Any) -> bool:
    return (
        code.__module__ == "__main__" and not Path(getattr(sys.modules["__main__"], "__file__", None) or "").is_file()
    )


@cache
def cell_digest(code: Any) -> str:
    """Of a class or a function, with all that it reads from other cells."""
    return digest(_described(code, set()))


def forget_cells() -> None:
    """Between two jobs, any cell may have run again."""
    cell_digest.cache_clear()


def _described(value: Any, seen: set[int]) -> Any:
    if isinstance(value, property | cached_property | staticmethod | classmethod):
        return _described(getattr(value, "fget", None) or getattr(value, "func", None) or value.__func__, seen)  # type: ignore[union-attr]
    if isinstance(value, CodeType):
        constants = [
            _described(each, seen) if isinstance(each, CodeType) else _constant(each) for each in value.co_consts
        ]
        return [value.co_code.hex(), value.co_names, constants]
    if isinstance(value, ModuleType):
        return [value.__name__, _file_of(value)]
    if not isinstance(value, type | FunctionType):
        return _pickled(value)
    if value.__module__ != "__main__" or id(value) in seen:
        return [value.__module__, value.__qualname__, _file_of(sys.modules.get(value.__module__))]
    seen.add(id(value))
    if isinstance(value, type):
        own = {name: each for name, each in vars(value).items() if name not in (*_BY_THE_CLASS, STAMP)}
        parts = {name: each for name, each in own.items() if not _is_generated(each)}
        return [
            [_described(base, seen) for base in value.__bases__],
            {n: _described(e, seen) for n, e in parts.items()},
        ]
    read = [value.__globals__[name] for name in sorted(_names_in(value.__code__)) if name in value.__globals__]
    held = [
        *(value.__defaults__ or ()),
        *(value.__kwdefaults__ or {}).values(),
        *(c.cell_contents for c in value.__closure__ or ()),
    ]
    return [_described(each, seen) for each in (value.__code__, *read, *held)]


def _is_generated(member: Any) -> bool:
    """By `dataclass`."""
    return isinstance(member, FunctionType) and inspect.unwrap(member).__code__.co_filename == "<string>"


def _constant(value: Any) -> str:
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)


def _names_in(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _file_of(module: ModuleType | None) -> str | None:
    """A digest of a user's own module. A library is known by its name."""
    path = Path(getattr(module, "__file__", None) or "")
    top = (module.__name__ if module else "").partition(".")[0]
    is_library = top in sys.stdlib_module_names or top.startswith("vestige") or "-packages" in str(path)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() and not is_library else None


def _pickled(value: Any) -> str:
    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    except Exception as error:
        raise InputError(
            f"Your code reads a {type(value).__name__} that cannot be stored: {first_line(error)}"
        ) from error
