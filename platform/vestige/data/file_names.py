"""Which of a folder's files hold data, and what their names say about their rows."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from pathlib import Path

from vestige.core.errors import require, some
from vestige.data.unpacking import inner_name, kind_of

_LEADING = re.compile(r"(forgotten|forget|holdout|test|validation)\d*(?![a-z])")
_APART = r"forgotten|forget|h[oe]ld[ _.-]?out|test(?:ing)?|val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?|unseen"
_WORD = re.compile(rf"(?<![a-z])({_APART})(?:[ _-]?(?:set|data))?(?![a-z])")
_NUMBERING = re.compile(r"([ _.-]*(\d+|of))*")
_NO_DATA = re.compile(
    r"(?i)(readme|licen[cs]e|notice)(\..*)?|thumbs\.db|desktop\.ini|__macosx|__pycache__|.*\.(ya?ml|py|sh|ipynb)"
)
_CATALOGUES = ("dataset_info.json", "dataset_infos.json")
_OF_RESULTS_OR_A_MODEL = ("job.yaml", "config.json", "adapter_config.json")
_RESULTS = ("summary.json", "evidence.json", "evidence.html", "report.html", "samples", "paper", "requests")


def splits_of_files(
    folder: Path, suffixes: Collection[str], given: Mapping[str, str], ignored: Collection[str]
) -> dict[Path, str | None]:
    """Lists a folder's data. A file that is left unread, or that may be held out, is an error until the user says.

    Args:
        folder: The data's.
        suffixes: Of the files that can be read.
        given: `data.files`, the split of each file or inner folder that a pattern matches.
        ignored: Patterns of the files and folders that hold no data.

    Returns:
        Each file with its split, or with None if it is simply trained on.
    """
    files: dict[Path, str | None] = {}
    unread, used = [], set()
    folders: list[tuple[Path, str | None]] = [(folder, None)]
    for inner, inherited in folders:
        for entry in sorted(inner.iterdir()):
            name = entry.relative_to(folder).as_posix()
            if (
                (name in _RESULTS and _holds_results(folder))
                or entry.name.startswith((".", "~$"))
                or entry.name in _CATALOGUES
                or _matching(name, ignored)
            ):
                continue
            pattern = _matching(name, given)
            used.add(pattern)
            split = given[pattern] if pattern else inherited
            if entry.is_file() and kind_of(entry) in suffixes:
                files[entry] = split
            elif entry.is_dir() and split and not entry.is_symlink():
                folders.append((entry, split))
            elif _may_hold_data(entry):
                unread.append(name)
    unknown = [pattern for pattern in given if pattern not in used]
    require(not unknown, f"data.files: {folder} has no {some(unknown)}.")
    require(
        not unread,
        f"data.path: {folder} also holds {some(unread)}, which would not be read. List what is no part of the data in "
        f"data.ignore. Save any other file as one of {', '.join(suffixes)}, and give an inner folder its split, as in "
        "data.files={FOLDER: train}.",
    )
    require(bool(files), f"data.path: {folder} holds no file that ends in {', '.join(suffixes)}.")
    named = {file: split or _split_named(file, files) for file, split in files.items()}
    unclear = [file.name for file, split in named.items() if not split and _WORD.search(_spaced(file))]
    require(
        not unclear,
        f"data.path: by its name, {some(unclear)} may have been held out from training. Say which it is, with "
        "data.files={NAME: train} or data.files={NAME: holdout}.",
    )
    return named


def _holds_results(folder: Path) -> bool:
    return (folder / "job.yaml").is_file() and b"# Written by Vestige" in (folder / "job.yaml").read_bytes()


def _matching(name: str, patterns: Collection[str]) -> str | None:
    return next((each for each in patterns if name == each.rstrip("/") or fnmatch(name, each)), None)


def _may_hold_data(entry: Path) -> bool:
    if _NO_DATA.fullmatch(entry.name):
        return False
    if not entry.is_dir():
        return True
    return any(entry.iterdir()) and not any((entry / name).exists() for name in _OF_RESULTS_OR_A_MODEL)


def _split_named(file: Path, beside: Collection[Path]) -> str | None:
    """`valid.csv` is a split, and so is `notes_dev.csv` beside `notes_train.csv`. `dev_patel.txt` may be a person."""
    if leading := _LEADING.match(file.stem.lower()):
        return leading[0]
    name = _spaced(file)
    for word in _WORD.finditer(name):
        before, after = name[: word.start()], name[word.end() :]
        twins = {f"{before}{other}{after}" for other in ("train", "training", "retain")}
        if (not before and _NUMBERING.fullmatch(after)) or any(_spaced(other) in twins for other in beside):
            return "holdout" if word[1].startswith("h") else word[1]
    return None


def _spaced(file: Path) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", inner_name(file).stem).lower()
