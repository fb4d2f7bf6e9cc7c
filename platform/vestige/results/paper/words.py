"""A job's settings and methods in a paper's words."""

import re
from collections.abc import Mapping
from typing import Any

from vestige.core import plugins
from vestige.training.method import Method

MODEL, METHOD = "Model", "Method"
MEANINGLESS, MISSING = "‡", "–"
_HEADINGS = {
    "data.forget.fraction": "Forget share",
    "data.forget.group": "Split",
    "data.forget.split": "Forget set",
    "unlearn.lr": "Learning rate",
    "unlearn.max_steps": "Steps",
}
_UNSET = {"data.forget.fraction": "All", "data.forget.group": "Random"}
_LOSSES = {"nll": "NLL", "kl": "KL"}


def heading(key: str) -> str:
    return _HEADINGS.get(key) or re.sub(r"[._]", " ", re.sub(r"^(unlearn|benchmarks)\.", "", key)).capitalize()


def group_title(group: Mapping[str, str]) -> str:
    return ", ".join(text if name == MODEL else f"{name}: {text}" for name, text in group.items())


def setting_text(key: str, value: Any) -> str:
    if value is None:
        return _UNSET.get(key, MISSING)
    if key == "data.forget.fraction":
        return f"{100 * value:g}%"
    if isinstance(value, list):
        return ", ".join(setting_text(key, each) for each in value)
    if isinstance(value, float):
        return re.sub(r"\.?0*e-0?", "e-", f"{value:e}") if 0 < value < 0.01 else f"{value:g}"
    return _LOSSES.get(value, str(value)) if key == "unlearn.retain_loss" else str(value)


def method_name(name: str, given: Mapping[str, str]) -> str:
    if name in given or ":" in name:
        return given.get(name) or name.rpartition(":")[2]
    return plugins.find("method", name, Method).__name__


def short_paths(paths: list[str]) -> dict[str, str]:
    """Each without the folders that it needs not to differ from the others."""
    for parts in range(1, max((path.count("/") for path in paths), default=0) + 1):
        short = {path: "/".join(path.split("/")[-parts:]) for path in paths}
        if len(set(short.values())) == len(short):
            return short
    return {path: path for path in paths}
