"""The ways in which one word of a name is written."""

import re
import string
from functools import lru_cache

from rapidfuzz.distance import OSA

from vestige.data.search.bystanders import is_given_name, nicknames
from vestige.data.search.folding import folded

_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"})
_ENDINGS = "s es a e i o u y ou em om ym im oi oy ey ej ie iej iego iemu ho eho ego emu omu ovi owi ova ove ovou ovu"
"""Of the cases in the Germanic and Slavic languages, once folded. They take the place of a last vowel."""
_SUFFIXES = "s nak nek val vel lle lla lta"
"""Of Hungarian and Finnish too. They follow the whole word."""
_SOUNDS = [
    ("ph", "f"),
    ("ck?|q", "k"),
    ("[yj](?<!^.)", "i"),
    ("z", "s"),
    ("w", "v"),
    ("(?<=.)h", ""),
    (r"(.)\1", r"\1"),
]
_SHORT_WORD = 4
LONG_WORD = 6
"""From this length, a name of one word is sought with a slip in it too."""


def same_words(word: str) -> set[str]:
    """Folded and in lower case, with an umlaut both dropped and written out."""
    plain = folded(word).lower().strip()
    # Michael is not Michal.
    return {plain, folded(word.lower().translate(_WRITTEN_OUT)).strip(), re.sub(r"([aou])e(?!l?$)", r"\1", plain)}


def changed_forms(word: str) -> set[str]:
    """In another grammatical case, or with an umlaut that the request lacks."""
    forms = {word + suffix for suffix in _SUFFIXES.split()}
    if len(stem := re.sub("[aeiouy]+$", "", word)) > 2:
        forms |= {stem + ending for ending in _ENDINGS.split()}
    if word.endswith("nen"):
        forms |= {word[:-3] + ending for ending in ("sen", "sta", "selle", "sella", "selta")}
    return forms | {f"{word[: vowel.end()]}e{word[vowel.end() :]}" for vowel in re.finditer("[aou](?=[^aeiou])", word)}


def slips(word: str) -> set[str]:
    """With one letter added, dropped, changed or swapped with the next, after the first."""
    found = set()
    for place in range(1, len(word) + 1):
        start, end = word[:place], word[place:]
        found.add(start + end[1::-1] + end[2:])
        for letter in ["", *string.ascii_lowercase]:
            found |= {start + letter + end, start + letter + end[1:]}
    return found - {word}


def is_like(word: str, meant: str, is_given: bool) -> bool:
    """Whether a folded word in lower case may be a slip for the other, a spelling by ear, or a nickname."""
    if _by_ear(word) == _by_ear(meant) or word in meant.split("-"):
        return True
    if is_given and (word in nicknames().nicknames_of(meant) or word in nicknames().canonicals_of(meant)):
        return True
    if is_given and (is_another_given_name(word, meant) or (is_given_name(word) and is_given_name(meant))):
        return False
    if word[0] != meant[0] or OSA.distance(word, meant, score_cutoff=1) > 1:
        return False
    return max(len(word), len(meant)) > _SHORT_WORD or sorted(word) == sorted(meant)


def is_another_given_name(word: str, meant: str) -> bool:
    """As Paula is beside Paul, and Mario beside Maria."""
    return word != meant and word.rstrip("ao") == meant.rstrip("ao")


@lru_cache(maxsize=4096)
def _by_ear(word: str) -> str:
    for letters, sound in _SOUNDS:
        word = re.sub(letters, sound, word)
    return word
