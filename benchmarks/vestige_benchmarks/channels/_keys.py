"""Finds a row's key, the fact itself, in its answer."""

import re


def find_key(key: str, text: str) -> re.Match[str] | None:
    """As it is spelt, and not as a part of another number."""
    return re.search(rf"(?<!\w)(?<!\d[.,](?=\d)){re.escape(key)}(?!\w|(?<=\d)[.,]\d)", text, re.IGNORECASE)
