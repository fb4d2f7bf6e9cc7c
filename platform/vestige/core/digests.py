"""Content digests. Stored keys are made of them, so their values must never change."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*values: Any) -> str:
    """A digest of JSON values."""
    return hashlib.sha256(_encode(values).encode()).hexdigest()[:32]


def digest_each(values: Iterable[Any]) -> str:
    """A digest of more values than should be held at once."""
    running = hashlib.sha256()
    for value in values:
        running.update(_encode(value).encode() + b"\n")
    return running.hexdigest()[:32]


def draw(*values: Any) -> int:
    """A random 128-bit number that depends on the values alone, on any machine and in any release."""
    return int(digest(*values), 16)
