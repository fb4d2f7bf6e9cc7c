"""A user's own modules: which files they are, and that the loaded code is what those files say."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from types import ModuleType

from vestige.core.errors import require

OURS = ("vestige", "vestige_methods", "vestige_benchmarks")
NOT_A_USERS = frozenset({*OURS, *sys.stdlib_module_names})
_CLOCK_SLACK = 2
_sources: dict[Path, bytes] = {}
_job_folders: list[str] = []


def as_imported(path: Path) -> bytes:
    """A later edit changes neither the code that runs nor its key."""
    if path not in _sources:
        _sources[path] = path.read_bytes()
    return _sources[path]


def import_current(name: str, folders: Sequence[Path]) -> ModuleType:
    """Imports a user's module, which may lie in one of `folders`, unless another text of it is in use already."""
    if name == "__main__":
        _require_unedited(sys.modules[name])
        return sys.modules[name]
    _search_in(folders)
    top = name.partition(".")[0]
    loaded, found = getattr(sys.modules.get(top), "__file__", None), PathFinder.find_spec(top)
    if loaded and found and Path(loaded) in _sources:
        require(found.origin == loaded, f"{loaded} is imported already, so {found.origin} cannot be. Rename one.")
    parents = {part: path for part in _with_parents(name) if (path := _users_file(part, {top}))}
    files = parents | imported_files(parents, Path.read_bytes)
    in_use = {module: path for module, path in files.items() if module in sys.modules}
    for path in in_use.values():
        is_edited = path in _sources and _sources[path] != path.read_bytes()
        require(not is_edited, f"{path} was edited after a job in this process used it. Restart Python.")
    # Python does not say which text the user's own import read.
    if any(path not in _sources and _was_written_since_start(path) for path in in_use.values()):
        for module in in_use:
            del sys.modules[module]
    for path in files.values():
        _sources[path] = path.read_bytes()
        _drop_doubtful_bytecode(path)
    return import_module(name)


def imported_files(homes: Mapping[str, Path], read: Callable[[Path], bytes]) -> dict[str, Path]:
    """The user's further modules, at any depth. They are read from the source, which also shows a late import."""
    own_packages = {name.partition(".")[0] for name in homes}
    unread, found = list(homes.items()), {}
    while unread:
        module, file = unread.pop()
        for name in _imports_in(read(file), module if file.stem == "__init__" else module.rpartition(".")[0]):
            if name not in homes and name not in found and (path := _users_file(name, own_packages)):
                found[name] = path
                unread.append((name, path))
    return found


def _search_in(folders: Sequence[Path]) -> None:
    """In place of an earlier job's folders, whose modules may have the same names."""
    wanted = list(dict.fromkeys(map(str, folders)))
    for folder in [folder for folder in _job_folders if folder not in wanted]:
        _job_folders.remove(folder)
        sys.path[:] = [each for each in sys.path if each != folder]
    invalidate_caches()
    for folder in (folder for folder in wanted if folder not in sys.path):
        sys.path.append(folder)
        _job_folders.append(folder)


def _was_written_since_start(path: Path) -> bool:
    import psutil

    return bool(path.stat().st_ctime > psutil.Process().create_time() - _CLOCK_SLACK)


def _drop_doubtful_bytecode(path: Path) -> None:
    """Python knows a file by its size and the second of its last change, and so misses a quick edit."""
    bytecode = Path(cache_from_source(str(path)))
    with suppress(OSError):
        if bytecode.stat().st_mtime < path.stat().st_ctime:
            bytecode.unlink()


def _require_unedited(script: ModuleType) -> None:
    """A script cannot be imported again."""
    path = Path(getattr(script, "__file__", None) or "")
    if path.is_file() and path not in _sources:
        frames = (each.frame for each in inspect.stack(0))
        for code in (frame.f_code for frame in frames if frame.f_locals is vars(script)):
            if Path(code.co_filename) == path:
                current = compile(path.read_bytes(), code.co_filename, "exec", dont_inherit=True)
                require(current == code, f"{path} was edited while it ran. Start it again.")
        as_imported(path)


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def _imports_in(source: str | bytes, package: str) -> Iterator[str]:
    """With the packages above them. After `from`, a name may be a module too."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            if node.level > (len(package.split(".")) if package else 0):
                continue
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{parent}.{name}" for name in names]
        for name in names:
            yield from _with_parents(name)


def _users_file(name: str, own_packages: set[str]) -> Path | None:
    """None for what is no module, and for an installed library that does not itself hold the code."""
    top, *inner = name.split(".")
    spec = None if top in NOT_A_USERS or top == "__main__" else find_spec(top)
    if spec is None:
        return None
    folders = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    paths = [path for each in folders for path in (each / "__init__.py", each.with_suffix(".py"))]
    for path in paths if inner else [Path(spec.origin or "")]:
        is_library = top not in own_packages and not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        if path.suffix == ".py" and path.is_file() and not is_library:
            return path
    return None
