"""The words that single a person out in a text, by which a purge finds answers that recite their rows."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator

_TERM = re.compile(
    r"(?<![\w.@+-])(?=[\w.+-]{0,64}[\d@])[\w.@+-]{6,128}|\b(?=([^\W\d_a-z][^\W\d_]+ [^\W\d_a-z][^\W\d_]+))"
)
_MOST_HOLDERS = 3
"""A name can stand in a relative's row too."""


def terms_in(text: str) -> set[str]:
    """Checksums of its codes, addresses and pairs of capitalised words. The ledger needs no more than that."""
    found = (term[1] or term[0] for term in _TERM.finditer(unicodedata.normalize("NFKC", text)))
    return {f"{zlib.crc32(term.strip('.-+').casefold().encode(errors='replace')):08x}" for term in found}


def own_terms(texts: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """From each text with its subject, each term that few subjects have, with each of them."""
    holders: dict[str, tuple[str, ...]] = {}
    for text, subject in texts:
        for term in terms_in(text):
            if subject not in (own := holders.get(term, ())) and len(own) <= _MOST_HOLDERS:
                holders[term] = (*own, subject)
    for term, subjects in holders.items():
        yield from ((term, subject) for subject in subjects if len(subjects) <= _MOST_HOLDERS)
