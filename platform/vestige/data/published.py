"""Finds the files of a published data set, in a folder or on the hub."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath

from vestige.core.errors import InputError, first_line, require, some
from vestige.core.locations import is_hub_id
from vestige.data.built import built_files
from vestige.data.tables import SUFFIXES
from vestige.data.unpacking import kind_of


class Published:
    """Only the files that are asked for are downloaded."""

    def __init__(self, location: str) -> None:
        self.location = location
        if is_hub_id(location):
            self.names = _list_hub(location)
            return
        path = Path(location)
        require(path.exists(), f"data.path: {path} does not exist.")
        self._folder = path if path.is_dir() else path.parent
        found = (built_files(path) or sorted(path.rglob("*"))) if path.is_dir() else [path]
        self.names = [file.relative_to(self._folder).as_posix() for file in found if file.is_file()]

    def find(self, *patterns: str) -> list[Path]:
        """The tables that match the first pattern that any match, at any depth."""
        tables = [name for name in self.names if kind_of(PurePath(name)) in SUFFIXES and "/." not in f"/{name}"]
        for pattern in patterns:
            if matches := [name for name in tables if fnmatch(f"/{name.lower()}", f"*/{pattern}")]:
                return [self._fetch(name) for name in matches]
        return []

    def require(self, *patterns: str) -> list[Path]:
        found = self.find(*patterns)
        require(
            bool(found),
            f"{self.location} has no file like {patterns[0]}. It holds: {some(self.names, 15) or 'nothing'}.",
        )
        return found

    def _fetch(self, name: str) -> Path:
        if not is_hub_id(self.location):
            return self._folder / name
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.location, name, repo_type="dataset"))
        except Exception as error:
            raise InputError(f"The hub did not give {name} of {self.location}: {first_line(error)}") from error


def _list_hub(hub_id: str) -> Sequence[str]:
    from huggingface_hub import list_repo_files

    try:
        return sorted(list_repo_files(hub_id, repo_type="dataset"))
    except Exception as error:
        if cached := _cached_files(hub_id):
            return cached
        raise InputError(
            f"'{hub_id}' is no file or folder here, and the hub did not give such a data set: {first_line(error)}"
        ) from error


def _cached_files(hub_id: str) -> list[str]:
    """The hub's list of files has no cache of its own. Only those that earlier runs asked for are here."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE, f"datasets--{hub_id.replace('/', '--')}")
    if not (home / "refs" / "main").exists():
        return []
    snapshot = home / "snapshots" / (home / "refs" / "main").read_text().strip()
    return sorted(path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file())
