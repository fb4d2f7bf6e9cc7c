"""Finds the rows that mention a person, and those that nearly do."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import lru_cache

import regex

from vestige.core.digests import digest
from vestige.core.errors import require, some
from vestige.core.spelling import as_seen
from vestige.data.names import EDGE
from vestige.data.rows import Row

_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_MARKS = regex.compile(r"[\p{M}\p{Cf}]+")
_OTHER_SIGNS = regex.compile(r"[^\x00-\x7f\p{L}\p{N}]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]")
_SIGNS = string.punctuation.encode()
_AS_SPACES = bytes.maketrans(_SIGNS, b" " * len(_SIGNS))
_ALIKE = {**dict.fromkeys("'’‘ʼ`´", "['’‘ʼ`´]"), **dict.fromkeys("-‐‑‒–—−", r"[-‐‑‒–—−]")}
_SIMILAR = 0.8
_LONG_WORD = 6
_MOST_SHOWN = 20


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


@dataclass
class _Person:
    strings: Sequence[str]
    rows: Counter[str] = field(default_factory=Counter)
    spellings: dict[str, None] = field(default_factory=dict)
    near: Counter[str] = field(default_factory=Counter)

    @property
    def names(self) -> tuple[str, ...]:
        """A number or an address finds them too, and is one of their facts."""
        first, *aliases = (" ".join(as_seen(each).split()) for each in (*self.strings, *self.spellings))
        return tuple(dict.fromkeys([first, *(each for each in aliases if not regex.search(r"[\d@]", each))]))


class Mentions:
    """One request. A row is first split into words, so that the time hardly grows with the number of strings."""

    def __init__(self, strings: Mapping[str, Sequence[str]], where: str) -> None:
        self._where = where
        self._people = {subject: _Person(list(dict.fromkeys(own))) for subject, own in strings.items()}
        self._patterns = {each: pattern_for(each) for own in strings.values() for each in own}
        self._by_word: dict[bytes, set[tuple[str, str]]] = {}
        self._unspaced = [(s, each) for s, own in strings.items() for each in own if _UNSPACED.search(each)]
        for subject, each in ((subject, each) for subject, own in strings.items() for each in own):
            for word in _triggers(words_of(each)):
                self._by_word.setdefault(word.encode(), set()).add((subject, each))
        self._words = frozenset(self._by_word)

    def claim(self, splits: Sequence[list[Row]]) -> None:
        """Gives each row that mentions someone to them, in place. The first split is the one that is trained on."""
        found = [
            (rows, place, whose) for rows in splits for place, row in enumerate(rows) if (whose := self._search(row))
        ]
        self._require_matches()
        sizes: Counter[str] = Counter()
        names = {subject: person.names for subject, person in self._people.items()}
        # A row that mentions several goes to whoever has fewest, so that each has rows to be judged on.
        for rows, place, whose in sorted(found, key=lambda each: (len(each[2]), each[0][each[1]].id)):
            row, subject = rows[place], min(sorted(whose), key=sizes.__getitem__)
            sizes[subject] += rows is splits[0]
            rows[place] = replace(row, subject=subject, name=names[subject], listed_as=row.listed_as or row.subject)
        rowless = [subject for subject in self._people if not sizes[subject]]
        require(
            not rowless,
            f"{self._where}: {some(rowless)} has no training row that is not another's of this request. "
            "Give people who share their rows one list of mentions.",
        )

    def describe(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            subject: {
                "matched": {each: person.rows[each] for each in person.strings},
                "near_misses": dict(person.near.most_common(_MOST_SHOWN)),
            }
            for subject, person in self._people.items()
        }

    def warnings(self) -> Iterator[str]:
        for subject, person in self._people.items():
            if person.near:
                advice = "If that is the same person, add it to mentions."
                yield f"Retained rows nearly mention {subject}: {_counted(person.near)}. {advice}"

    def _search(self, row: Row) -> set[str]:
        text = "\0".join(texts_of(row))
        words = _plain(text.replace("\0", " ")).split()
        suspects = {each for word in self._words.intersection(words) for each in self._by_word[word]} | {
            *self._unspaced
        }
        if not suspects:
            return set()
        text, whose = _composed(text), set()
        for subject, each in sorted(suspects):
            if spellings := self._patterns[each].findall(text):
                whose.add(subject)
                self._people[subject].rows[each] += 1
                self._people[subject].spellings |= dict.fromkeys(spellings)
        for subject in () if whose else {subject for subject, _ in suspects}:
            said = [word.decode() for word in words]
            own = self._people[subject]
            own.near.update({miss for each in own.strings for miss in _near_misses(words_of(each), said)})
        return whose

    def _require_matches(self) -> None:
        for person in self._people.values():
            unmatched = [repr(each) for each in person.strings if not person.rows[each]]
            near = f" Near misses: {_counted(person.near)}." * bool(person.near)
            require(not unmatched, f"{self._where}: no row mentions {some(unmatched)}. Check the spelling.{near}")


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


def _triggers(words: list[str]) -> set[str]:
    """A row without any of these words neither mentions the string nor comes near it."""
    joined = {"".join(words[start:stop]) for start in range(len(words)) for stop in range(start + 1, len(words) + 1)}
    own = {word for word in joined if len(word) > 1} or joined
    if len(words) > 1 or len(words[0]) < _LONG_WORD:
        return own
    cuts = [(words[0][:place], words[0][place:]) for place in range(len(words[0]) + 1)]
    letters = ["", *string.ascii_lowercase]
    slips = {start + letter + end[skip:] for start, end in cuts for letter in letters for skip in (0, 1)}
    return own | slips | {start + end[1::-1] + end[2:] for start, end in cuts}


def _near_misses(wanted: list[str], said: list[str]) -> set[str]:
    """Words that are spelt much like the string, or else its surname without the rest."""
    whole, triggers = "".join(wanted), _triggers(wanted)
    found = set()
    for place in (place for place, word in enumerate(said) if word in triggers):
        starts = range(max(0, place - len(wanted) + 1), place + 1)
        windows = [said[place : place + 1], *(said[start : start + len(wanted)] for start in starts)]
        likeness, closest = max((SequenceMatcher(None, "".join(each), whole).ratio(), each) for each in windows)
        # Numbers that differ in one digit are different people's.
        if likeness >= (1 if whole.isdigit() else _SIMILAR):
            found.add(" ".join(closest))
        elif said[place] == wanted[-1] and whole.isalpha():
            found.add(wanted[-1])
    return found


def _counted(near: Counter[str]) -> str:
    return some((f"'{text}' in {count:,}" for text, count in near.most_common()), 10)
