"""Reads the YAML of job files and overrides, and leaves each value's type to the key that takes it.

YAML's own guesses turn the subject `007` into 7 and `no` into false, and leave `5e-05` a string.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from vestige.core.errors import InputError, require

MOST_DEPTH = 32
MOST_VALUES = 200_000
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass
class Scalar:
    text: str
    """As it was typed."""
    value: bool | int | float | str
    """As it reads where no text is expected."""
    folder: Path
    """Where it starts from, if it is a relative path."""
    taken: bool | int | float | str | None = field(default=None, compare=False)
    """What the key that took it made of it."""


def parse(text: str, source: str, folder: Path) -> Any:
    """Mappings, lists, `Scalar`s and None."""
    try:
        # JSON may be indented with tabs, which YAML refuses.
        if text.lstrip().startswith("{") and _is_json(text):
            text = text.replace("\t", " ")
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        if root is None:
            return None
        _check_size(root, source)
        return _convert(root, source, folder)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested more than {MOST_DEPTH} deep.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {error}") from error


def wrap(value: Any, folder: Path) -> Any:
    """The same shape as `parse` gives, from Python values."""
    if isinstance(value, Mapping):
        return {str(key): wrap(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [wrap(item, folder) for item in value]
    if value is None:
        return None
    if isinstance(value, type):
        value = f"{value.__module__}:{value.__qualname__}"
    require(
        not (hasattr(value, "__len__") and not isinstance(value, str)),
        f"A job holds text, numbers, paths, lists and mappings, and one value is a {type(value).__name__}. "
        "Save a table as a file, such as with to_parquet, and give its path.",
    )
    return Scalar(str(value), value if isinstance(value, int | float) else str(value), folder)


def plain(tree: Any) -> Any:
    """Python values that say the same from any folder, once the tree has been read."""
    if isinstance(tree, dict):
        return {key: plain(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [plain(item) for item in tree]
    return (tree.value if tree.taken is None else tree.taken) if isinstance(tree, Scalar) else tree


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _check_size(root: yaml.Node, source: str) -> None:
    """Aliases let a short text stand for endlessly many values."""
    level, count = [root], 0
    for _ in range(MOST_DEPTH):
        nodes = [node for node in level if isinstance(node, yaml.CollectionNode)]
        count += sum(len(node.value) for node in nodes)
        require(
            count <= MOST_VALUES,
            f"{source} has more than {MOST_VALUES:,} values. Put long lists of subjects in a file.",
        )
        level = [item[1] if isinstance(item, tuple) else item for node in nodes for item in node.value]
    require(not level, f"{source} is nested more than {MOST_DEPTH} deep.")


def _convert(node: yaml.Node, source: str, folder: Path) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, source, folder) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            where = f"{source}, line {key.start_mark.line + 1}"
            require(isinstance(key, yaml.ScalarNode), f"{where}: a key must be a name.")
            require(key.value not in own, f"{where}: the key '{key.value}' appears twice. Keep one.")
            if key.value == "<<" and isinstance(item, yaml.MappingNode):
                merged |= _convert(item, source, folder)
            else:
                own[key.value] = _convert(item, source, folder)
        return merged | own
    assert isinstance(node, yaml.ScalarNode)
    # JSON writes characters beyond the first plane as surrogate pairs.
    text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if node.tag.endswith(":null"):
        return None
    return Scalar(text, text if node.style else _guess(text), folder)


def _guess(text: str) -> bool | int | float | str:
    if _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
    return _TRUTH.get(text.lower(), text)
