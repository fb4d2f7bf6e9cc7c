"""What a file's name says about its rows."""

import re
from collections.abc import Collection
from pathlib import Path

from vestige.data.unpacking import inner_name

_LEADING = re.compile(r"(forgotten|forget|holdout|test|validation)\d*(?![a-z])")
_APART = r"forgotten|forget|h[oe]ld[ _.-]?out|test(?:ing)?|val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?|unseen"
_WORD = re.compile(rf"(?<![a-z])({_APART})(?:[ _-]?(?:set|data))?(?![a-z])")
_NUMBERING = re.compile(r"([ _.-]*(\d+|of))*")


def split_named(file: Path, beside: Collection[Path]) -> str | None:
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


def looks_held_out(file: Path) -> bool:
    return bool(_WORD.search(_spaced(file)))


def _spaced(file: Path) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", inner_name(file).stem).lower()
