"""Finds a row's key, the fact itself, in its answer."""

import re


def find_key(key: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(key)}(?!\w)", text, re.IGNORECASE)
