"""Splits text into words, in any script."""

import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import regex

from vestige.core.spelling import as_seen

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_OTHER_SCRIPT = rf"[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{_UNSPACED}]]"
_ROUGE_WORD = regex.compile(rf"[a-z0-9]+|{_UNSPACED}|{_OTHER_SCRIPT}[{_OTHER_SCRIPT}\p{{M}}]*", regex.V1)
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]*", regex.V1)
_NOT_ASCII = regex.compile(r"\P{ASCII}+")
_LATIN_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")


def words(text: str) -> list[str]:
    return list(_WORD.findall(as_seen(text).lower()))


def folded_words(text: str) -> list[str]:
    """Also without accents, so that a fact is found however it is spelt."""
    return words(_LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def stems(text: str) -> list[str]:
    return [stem(word) for word in folded_words(text)]


def rouge_words(text: str) -> list[str]:
    """On Latin script, exactly the `rouge-score` package's stemmed tokens. It would drop all other scripts."""
    # The package splits at a decomposed accent, so one that follows an ASCII letter stays apart.
    composed = _NOT_ASCII.sub(lambda run: as_seen(run[0]), text.lower())
    return [stem(word) for word in _ROUGE_WORD.findall(composed)]


@lru_cache(maxsize=2**17)
def stem(word: str) -> str:
    return _porter()(word) if len(word) > 3 and word.isascii() else word


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stemmer: Callable[[str], str] = PorterStemmer().stem
    return stemmer
