"""A row's texts, and a string's words and places in them."""

import re
import string
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from vestige.core.digests import digest
from vestige.data.names import EDGE, UNSPACED
from vestige.data.rows import Row

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_MARKS = regex.compile(r"[\p{M}\p{Cf}]+")
_OTHER_SIGNS = regex.compile(r"[^\x00-\x7f\p{L}\p{N}]")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_SIGNS = string.punctuation.encode()
_AS_SPACES = bytes.maketrans(_SIGNS, b" " * len(_SIGNS))
_ALIKE = {**dict.fromkeys("'’‘ʼ`´", "['’‘ʼ`´]"), **dict.fromkeys("-‐‑‒–—−", r"[-‐‑‒–—−]")}


def id_for(name: str) -> str:
    """The same in every request, and not the name itself, since ids go into results."""
    return f"person-{digest(words_of(name))[:8]}"


def words_of(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    return [word.decode() for word in _plain(text).split()]


def texts_of(row: Row) -> list[str]:
    """All that a row says, to a model in training or to a benchmark."""
    own = [row.question, row.answer, row.text, row.context, row.alternative]
    return [text for text in (*own, *_strings(row.turns)) if text]


def pattern_for(mention: str) -> regex.Pattern[str]:
    """As whole words, whatever the case, spacing and invisible characters. It is for text with composed accents."""
    spaces, parts = zip(*regex.findall(r"(\s*)([\p{L}\p{N}]\p{M}*|[^\s\p{Cf}])", _composed(mention)), strict=True)
    body = ""
    for before, part, space in zip(["", *parts], parts, spaces, strict=False):
        is_gap = space or not (before.isalnum() and part.isalnum())
        body += (r"[\s\p{Cf}]*" if is_gap else r"\p{Cf}*") * bool(before) + _ALIKE.get(part, regex.escape(part))
    start, end = (not _UNSPACED.match(part) for part in (parts[0], parts[-1]))
    return regex.compile(rf"(?<!{EDGE})" * start + body + rf"(?!{EDGE})" * end, regex.V1 | regex.IGNORECASE)


def _plain(text: str) -> bytes:
    text = text if text.isascii() else _BEYOND_ASCII.sub(lambda run: _plain_run(run[0]), text)
    return text.encode(errors="replace").lower().translate(_AS_SPACES)


@lru_cache(maxsize=4096)
def _plain_run(run: str) -> str:
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", run.replace("ʼ", "'").casefold()))
    return str(_OTHER_SIGNS.sub(" ", bare))


def _composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text.replace("´", "'"))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (text for key, item in value.items() if key != "role" for text in _strings(item))
    elif isinstance(value, list):
        yield from (text for item in value for text in _strings(item))
    elif not isinstance(value, bool) and value is not None:
        yield str(value)
