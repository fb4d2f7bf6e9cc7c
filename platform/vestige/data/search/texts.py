"""The rows as text to search, and a quick way to the few that are worth reading."""

import json
import re
import string
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from ahocorasick_rs import BytesAhoCorasick

from vestige.data.rows import Row
from vestige.data.search.bystanders import Named, people_in, with_names_joined
from vestige.data.search.folding import as_written, folded, unescaped
from vestige.data.turns import TRAINED

_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NO_LETTERS = _SIGNS + string.digits.encode()
_AS_WORDS = _LOWER.translate(bytes.maketrans(_NO_LETTERS, b" " * len(_NO_LETTERS)))
_LOWER_WORD = re.compile(r"(?<= )[a-z]+(?=[ ,]|\.(?!\w))")
_SAMPLED_ROWS, _SAMPLED_CHARACTERS = 300, 5000


def word_key(word: str) -> bytes:
    """For a folded word that stands alone."""
    return b" " + word.encode().translate(_AS_WORDS) + b" "


def run_key(text: str) -> bytes:
    """For folded letters and digits that follow each other, whatever else stands between them."""
    return text.encode(errors="ignore").translate(_LOWER, _SIGNS)


class Texts:
    """Rows are known by their place in `rows`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._runs: dict[int, bytes] = {}
        """Each row's letters and digits, kept for the passes that follow identifiers."""
        self.text = lru_cache(maxsize=4096)(self._text)
        self.people = lru_cache(maxsize=None)(self._people)

    def holding(self, keys: Iterable[bytes]) -> dict[bytes, list[int]]:
        """The rows that have each key, in one pass for any number of keys."""
        found: dict[bytes, list[int]] = {key: [] for key in keys}
        if not found:
            return found
        search, places = BytesAhoCorasick(list(found)), list(found.values())
        has_words = any(key.startswith(b" ") for key in found)
        for place, row in enumerate(self.rows):
            if has_words or place == len(self._runs):
                text = folded(unescaped("\n".join([*_cells(row), row.messages]))).encode(errors="ignore")
                self._runs[place] = text.translate(_LOWER, _SIGNS)
            plain = b" ".join([self._runs[place], text.translate(_AS_WORDS), b""]) if has_words else self._runs[place]
            for key in {match[0] for match in search.find_matches_as_indexes(plain, overlapping=True)}:
                places[key].append(place)
        return found

    def written(self, place: int, spelling: str) -> str:
        return as_written(spelling, _whole(self.rows[place]))

    @cached_property
    def ordinary(self) -> frozenset[str]:
        """Words that the data writes in lower case, in lines that have capitals. They need not be names."""
        words: set[str] = set()
        for row in self.rows[:: len(self.rows) // _SAMPLED_ROWS + 1]:
            for line in _whole(row)[:_SAMPLED_CHARACTERS].splitlines():
                if not line.islower():
                    words.update(_LOWER_WORD.findall(line))
        return frozenset(words)

    def _text(self, place: int) -> str:
        return with_names_joined(folded(_whole(self.rows[place])))

    def _people(self, place: int) -> list[Named]:
        return people_in(self.text(place), self.ordinary)


def _cells(row: Row) -> list[str]:
    subject = row.listed_as or row.subject
    labels = [f"Name: {name}" for name in row.name if not row.listed_as]
    texts = [row.question, row.answer, row.text, row.context, row.alternative, row.aside]
    return [*labels, *filter(None, texts), "" if subject == row.id else subject]


def _whole(row: Row) -> str:
    said = []
    for turn in row.turns:
        for key, value in turn.items():
            if key not in ("role", TRAINED):
                said.append(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    # A bar, so that no name is made of one text's last word and the next one's first.
    return unescaped(" ;\n".join([*said, *_cells(row)]))
