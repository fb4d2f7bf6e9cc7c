"""Settings and metrics under names that MLflow takes, and without the subjects where it gets no text."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from vestige.core.digests import digest

_LONGEST_KEY, _LONGEST_VALUE = 250, 6000
_REQUEST = re.compile(r"subjects|mentions|^rows |\b(?:take|leave|files|ignore)(?:':| )")


def metric_key(key: str) -> str:
    """A group's name can hold characters that MLflow refuses, and parts that it takes for a path out of its folder."""
    safe = re.sub(r"[^\w ./:-]", "_", key)[:_LONGEST_KEY]
    safe = re.sub(r"(?<![^/])\.{0,2}(?![^/])|^\.\.", lambda part: "_" * (len(part[0]) or 1), safe)
    return safe[:_LONGEST_KEY].rstrip("/")


def metric_keys(keys: Collection[str]) -> dict[str, str]:
    """Two groups must not become one metric, so an altered key that another has too ends in a digest."""
    uses = Counter(map(metric_key, keys))
    return {
        key: safe if (safe := metric_key(key)) == key or uses[safe] == 1 else f"{safe[:240]}_{digest(key)[:8]}"
        for key in keys
    }


def names_subjects(settings: Mapping[str, Any]) -> bool:
    return bool(_REQUEST.search(str(settings)))


def parameters(section: Mapping[str, Any], with_text: bool, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if key == "request" and not with_text:
            continue
        if isinstance(value, Mapping) and not key.endswith(("mentions", "files")):
            yield from parameters(value, with_text, f"{prefix}{key}.")
        elif len(str(value)) > _LONGEST_VALUE or (not with_text and _REQUEST.search(f"{key} {value}")):
            yield metric_key(prefix + key), f"{len(value)} values" if isinstance(value, list) else "not shown"
        else:
            yield metric_key(prefix + key), str(value)


def without_subjects(value: Any) -> Any:
    """A subject's id can be a person's name."""
    if isinstance(value, dict):
        kept = (key for key in value if not key.endswith(("subjects", "mentions", "take", "leave")))
        return {key: without_subjects(value[key]) for key in kept}
    return [without_subjects(item) for item in value] if isinstance(value, list) else value
