"""Where a text has a person's name or a part of it, and how much each place shows."""

import re
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import regex
from anyascii import anyascii

from vestige.core.errors import require
from vestige.data.names import UNSPACED
from vestige.data.search.answers import WHOLE_NAME
from vestige.data.search.bystanders import DOES_SOMETHING, is_given_name
from vestige.data.search.folding import folded
from vestige.data.search.place import AROUND, Place
from vestige.data.search.scanning import Scanner
from vestige.data.search.spellings import LONG_WORD, changed_forms, is_another_given_name, is_like, same_words, slips
from vestige.data.search.texts import run_key, word_key
from vestige.data.words import DEGREES, FUNCTION_WORDS, GREETINGS, NO_NAMES, ROLES, STAFF_TITLES, SUFFIXES, TITLES

_LETTERS = regex.compile(rf"[{UNSPACED}]|[^\W\d_]+")
_IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
_START, _END = r"(?<![^\W\d_])", r"(?![^\W\d_])"
_GAP = r"(?:[\s_*|+/'`^>-]|</?\w[^<>]{0,80}>|[.,;](?=\w)|\", ?\"){0,24}"
_CAMEL_START = rf"(?:{_START}|(?-i:(?<=[a-z])(?=[A-Z][a-z]+[A-Z])))"
_HONORIFIC = "(?=さん|様|氏|先生|女士|小姐| ?씨| ?님)"
_PARTICLES = frozenset(["van", "von", "der", "den", "de", "del", "della", "da", "di", "du", "la", "bin", "ibn"])
_SUFFIX = re.compile(rf"(?i),? ({'|'.join(sorted(SUFFIXES))})\b")
_SPEAKING = re.compile(
    r"(?i)\b(?:i am|i'm|im|this is|name is|it's|its|call me|thank you|(?:hi|hey|hello) there)\W{1,3}$"
)
_IN_A_HANDLE = re.compile(r"(?:[._][a-z]?)?\d*@|_?\d{2}")
_TELLING = 7
"""So many letters in a row are a name's, and no chance."""


class Sign(Enum):
    """From the strongest. Each value is the rule's name, as the user reads it."""

    WHOLE = WHOLE_NAME
    REARRANGED = "the name in another order, or with a middle name"
    SHORTENED = "a shorter form of the name"
    TITLED = "the surname with a title or an initial"
    ADDRESSED = "the given name in a greeting"
    NEAR = "nearly the name"
    BARE = "a part of the name"
    FAINT = "a word of the name"
    ANOTHERS = "another person's name"


class Sighting(NamedTuple):
    sign: Sign
    start: int
    end: int
    part: tuple[int, ...] = ()
    """Which of the name's words it has, where others could have those too."""


class Name:
    def __init__(self, text: str) -> None:
        self.text = text
        typed = [word for word in re.split(r"[\s,]+", text) if _LETTERS.search(folded(word))]
        require(bool(typed), f"'{text}' has no letter or digit to search for.")
        plain = {word: folded(word).lower().strip(" .") for word in typed}
        self.is_staff = plain[typed[0]] in STAFF_TITLES
        self._suffix = next((plain[word] for word in typed[2:] if plain[word] in SUFFIXES), "")
        words = [word for word in typed if plain[word] not in TITLES | STAFF_TITLES | SUFFIXES | DEGREES]
        if len(words) > 1 and text.lstrip().startswith(f"{words[0]},"):
            words = [*words[1:], words[0]]
        self._typed, self._middle = typed, {plain[word][0] for word in words[1:-1]}
        self._words = [same_words(word) for word in words if len(plain[word]) > 1 and plain[word] not in _PARTICLES]
        self._is_unspaced = bool(_IS_UNSPACED.search(text))
        self._is_full = len(self._words) > 1 and not self._is_unspaced
        particles = [plain[word] for word in words[1:-1] if plain[word] in _PARTICLES]
        if particles and self._is_full:
            self._words[-1] |= {gap.join([*particles, plain[words[-1]]]) for gap in ("", " ")}

    @property
    def whole_keys(self) -> set[bytes]:
        """A row that has the name in one piece, in either order, has one of these."""
        spellings = [folded(self.text)]
        for given in self._words[0] if self._is_full else ():
            for surname in self._words[-1]:
                spellings += [given + surname, surname + given]
        return set(map(run_key, spellings))

    @property
    def keys(self) -> set[bytes]:
        """A row without any of these has no sighting."""
        words = {max(_LETTERS.findall(form), key=len) for form in self._forms} | self._handles
        return self.whole_keys | set(map(word_key, words)) | set(map(run_key, [*self._garbled, *self._unspaced_parts]))

    def has_words_of(self, name: str) -> bool:
        """Whether a name that a text has, in lower case, could be this one."""
        return sum(word in self._forms for word in name.split()) >= min(2, max(1, len(self._words)))

    def sightings(self, text: str, ordinary: Collection[str]) -> Iterator[Sighting]:
        """In a folded text. `ordinary` are the words that need not be names."""
        whole = [found.span() for found in self._whole.finditer(text) if not self._is_a_word(found)]
        yield from (Sighting(Sign.WHOLE, *span) for span in whole)
        for start, end in reversed(whole):
            text = text[:start] + ";" * (end - start) + text[end:] if len(whole) < 100 else ""
        letters = run_key(text)
        for sign, keys, pattern in self._traces:
            for found in pattern.finditer(text) if any(key in letters for key in keys) else ():
                if sign is Sign.NEAR and self._is_a_word(found):
                    continue
                yield Sighting(sign, *found.span(), () if sign is Sign.NEAR else (len(self._words) - 1,))
        done = 0
        for run in self._runs.finditer(text) if self._forms else ():
            if run.start() >= done and (sighting := self._read(text, run, ordinary)):
                done = sighting.end
                yield sighting

    def _is_a_word(self, found: re.Match[str]) -> bool:
        """As "along" is beside Al Ong. In an address or an id, a name is written like that too."""
        word, text = found[0], found.string
        is_plain = self._is_full and word.isalpha() and (word[1:].islower() or word.isupper())
        is_a_handle = re.search(r"[@\d_/]", text[max(0, found.start() - 1) : found.end() + 1])
        return is_plain and not is_a_handle and len(word) < _TELLING + 3

    @cached_property
    def _garbled(self) -> set[str]:
        """Its letters alone: folded, in Latin script, and with those beyond ASCII lost."""
        spellings = [folded(self.text), anyascii(self.text), re.sub(r"[^\x00-\x7f]", "", self.text)]
        found = {"".join(_LETTERS.findall(each)).lower() for each in spellings}
        return {each for each in found if len(each) >= _TELLING and len(self._typed) + self._is_unspaced > 1}

    @cached_property
    def _handles(self) -> set[str]:
        """One word with the other's initial, as an address may have it."""
        if not self._is_full:
            return set()
        given, surname = (min(sorted(self._words[number]), key=len) for number in (0, -1))
        return {given[0] + surname, surname + given[0], given + surname[0]}

    @cached_property
    def _unspaced_parts(self) -> dict[str, str]:
        """In a script without spaces, its given name and its surname, each with where it can stand for the person."""
        if not self._is_unspaced or len(whole := "".join(self._typed)) < 3:
            return {}
        surname, given = self._typed if len(self._typed) == 2 else (whole[:-2], whole[-2:])
        parts = {given: _START + re.escape(given), surname: re.escape(surname) + _HONORIFIC}
        return {part: pattern for part, pattern in parts.items() if len(part) > 1}

    @cached_property
    def _traces(self) -> list[tuple[Sign, set[bytes], re.Pattern[str]]]:
        """What shows the name although no word of it stands whole, each with the letters that it needs."""
        broken = "|".join(r"[^\w;]{0,3}".join(letters) for letters in sorted(self._garbled))
        # Text that has lost its markup runs together, as in "NameMira OltTown".
        start, end = "(?:(?<![A-Za-z])|(?<=[a-z]{3})(?=[A-Z]))", "(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
        traces: list[tuple[Sign, Collection[str], str]] = [
            (Sign.NEAR, self._garbled, rf"{start}(?![a-z])(?i:{broken}){end}"),
            (Sign.FAINT, self._handles, rf"(?i)(?<![\w.])(?:{_any_of(self._handles)})[._]?\d*(?=@)"),
            (Sign.BARE, self._unspaced_parts, "|".join(self._unspaced_parts.values())),
        ]
        return [(sign, set(map(run_key, spellings)), re.compile(pattern)) for sign, spellings, pattern in traces]

    @cached_property
    def _forms(self) -> dict[str, tuple[int, bool]]:
        """Each way to write one of its words, with the word's number and whether it is unchanged."""
        forms: dict[str, tuple[int, bool]] = {}
        if not self._is_full:
            word = folded(self.text).lower()
            is_long = word.isalpha() and word.isascii() and len(word) >= LONG_WORD
            return dict.fromkeys(slips(word) if is_long else (), (0, False))
        for number, spellings in enumerate(self._words):
            for word in spellings:
                forms |= dict.fromkeys(changed_forms(word), (number, False))
        for number, spellings in enumerate(self._words):
            for word in spellings:
                # Either half of a double surname is used alone too.
                halves = word.split("-") if number else []
                forms |= dict.fromkeys([word, word.replace("'", ""), *filter(None, halves)], (number, True))
        return forms

    @cached_property
    def _whole(self) -> Scanner:
        body = ""
        for word in self._typed:
            spellings = (_GAP.join(map(re.escape, _LETTERS.findall(each))) for each in sorted(same_words(word)))
            body += f"(?:{'|'.join(spellings)})"
            if word is not self._typed[-1]:
                is_closed = len(word) == 1 or word.endswith(".") or f"{word}," in self.text
                body += (r"[.,]?" if is_closed or self._suffix else "") + _GAP
        # As it was typed, too, with any brackets or other signs.
        typed = re.search(r"[^\W_](?:.*[^\W_])?", " ".join(folded(self.text).split()))
        assert typed
        body = "(?:{}|{})".format(body, r"\s*".join(map(re.escape, typed[0].split())))
        beginnings = (_LETTERS.findall(each)[0] for each in same_words(self._typed[0]))
        return Scanner(body if self._is_unspaced else f"{_CAMEL_START}{body}{_END}", beginnings)

    @cached_property
    def _any_form(self) -> re.Pattern[str]:
        return re.compile(f"{_START}(?:{_any_of(self._forms)}){_END}")

    @cached_property
    def _runs(self) -> Scanner:
        word = self._any_form.pattern
        link = rf"(?:,? (?:(?:{'|'.join(sorted(_PARTICLES))}) ){{0,2}}|{_GAP})"
        return Scanner(f"{word}(?:{link}{word}){{0,4}}" if self._is_full else word, self._forms)

    def _read(self, text: str, run: re.Match[str], ordinary: Collection[str]) -> Sighting | None:
        if not self._is_full:
            is_a_name = run[0].istitle() and run[0].lower() not in ordinary
            return Sighting(Sign.NEAR, *run.span()) if is_a_name else None
        words = self._any_form.findall(run[0].lower())
        part = tuple(dict.fromkeys(self._forms[word][0] for word in words))
        place = Place(text, *run.span(), ordinary)
        changed = [word for word in words if not self._forms[word][1]]
        if len(part) > 1:
            return self._several_words(place, part, changed)
        if changed:
            return self._changed_word(place, part)
        return self._with_a_neighbour(place, part) or self._alone(place, part)

    def _several_words(self, place: Place, part: tuple[int, ...], changed: list[str]) -> Sighting | None:
        span, has_comma = (place.start, place.end), "," in place.spelling
        if has_comma and (place.name_before or place.name_after) and (part[0] == 0 or place.name_before):
            # The end of one name in a list, and the beginning of the next.
            return Sighting(Sign.ANOTHERS, *span, part[-1:])
        if len(changed) == 1 and any(is_another_given_name(changed[0], given) for given in self._words[0]):
            return Sighting(Sign.ANOTHERS, *span, (len(self._words) - 1,))
        if changed or (has_comma and part[0] == 0):
            return None if place.spelling.islower() and " " in place.spelling else Sighting(Sign.NEAR, *span)
        is_prose = any(word in place.ordinary or word in FUNCTION_WORDS for word in place.spelling.split())
        if is_prose and place.spelling.islower():
            return None
        suffix = _SUFFIX.match(place.text, place.end)
        if self._suffix and suffix and suffix[1].lower() != self._suffix:
            return Sighting(Sign.ANOTHERS, place.start, suffix.end(), part)
        if len(part) == len(self._words) and not self._suffix:
            is_split = part[0] != 0 and place.name_before and place.name_after
            return Sighting(Sign.ANOTHERS if is_split else Sign.REARRANGED, *span)
        is_longer = place.name_after if 0 in part else place.name_before
        if is_longer and len(part) < len(self._words):
            return Sighting(Sign.ANOTHERS, *span, part)
        return Sighting(Sign.SHORTENED, *span, part)

    def _changed_word(self, place: Place, part: tuple[int, ...]) -> Sighting | None:
        if part == (0,) or not place.spelling.istitle():
            return None
        if place.before.lower() in TITLES and not is_given_name(place.spelling):
            return Sighting(Sign.BARE, place.before_start, place.end, part)
        # The family, or a German genitive.
        is_plural = place.spelling.lower().removesuffix("s") in self._words[part[0]]
        is_a_name = not place.name_before and place.spelling.lower() not in place.ordinary
        return Sighting(Sign.FAINT, place.start, place.end, part) if is_plural and is_a_name else None

    def _with_a_neighbour(self, place: Place, part: tuple[int, ...]) -> Sighting | None:
        """Where the word beside it makes a name of it: this one, or another."""
        is_given = part == (0,)
        if is_given and (rest := self._middle_and_surname.match(place.text, place.end)):
            is_same = (not self._middle or rest[1][0].lower() in self._middle) and not rest[2]
            if rest[1].lower() not in NO_NAMES - {"a", "i", "s", "may"}:
                return Sighting(Sign.REARRANGED if is_same else Sign.NEAR, place.start, rest.end())
        word, gap = (place.after, place.gap_after) if is_given else (place.before, place.gap_before)
        span = (place.start, place.after_end) if is_given else (place.before_start, place.end)
        missing = self._words[-1 if is_given else 0]
        if len(word) == 1 and (gap in (".", "_") or (word.isupper() and word != "I" and gap in (" ", ". "))):
            is_ours = any(each[0] == word.lower() for each in missing)
            if gap != ". " or not is_given:
                ours = Sign.ADDRESSED if is_given else Sign.TITLED
                return Sighting(ours if is_ours else Sign.ANOTHERS, *span, part)
        is_listed = not is_given and place.gap_after == ", " and place.after.istitle()
        if is_listed and any(is_like(place.after.lower(), each, True) for each in missing):
            return Sighting(Sign.NEAR, place.start, place.after_end)
        if len(word) > 1 and gap in (" ", ".", "_") and (word[0].isupper() or place.spelling.islower()):
            if any(is_like(word.lower(), each, not is_given) for each in missing):
                return Sighting(Sign.NEAR, *span)
            # Where nothing has capitals, a surname shows by what follows it.
            is_uncased = is_given and word not in place.ordinary and word not in NO_NAMES
            is_uncased = is_uncased and bool(DOES_SOMETHING.match(place.text, place.after_end))
            if gap != " " or is_uncased or (place.name_after if is_given else place.name_before):
                return Sighting(Sign.ANOTHERS, *span, part)
        return None

    def _alone(self, place: Place, part: tuple[int, ...]) -> Sighting | None:
        word, before, is_given = place.spelling, place.before.lower(), part == (0,)
        span, is_close = (place.start, place.end), len(place.gap_before) < 4
        is_titled = is_close and place.gap_before.strip(" .") == "" and before in TITLES | STAFF_TITLES
        if is_titled and place.name_after and not is_given and not is_given_name(word):
            # What follows may be a heading, or a German noun.
            return Sighting(Sign.BARE, place.before_start, place.end, part)
        if not is_given and not is_titled and place.is_listed_by_surname:
            return Sighting(Sign.ANOTHERS, place.start, place.after_end, part)
        if place.name_after or (is_given and (is_titled or place.is_surname)):
            return Sighting(Sign.ANOTHERS, *span, (-1, *part))
        if is_titled:
            sign = Sign.TITLED if before in TITLES or self.is_staff else Sign.FAINT
            return Sighting(sign, place.before_start, place.end, part)
        if word.islower() and word in FUNCTION_WORDS:
            return None
        is_greeted = is_close and before in GREETINGS and not place.gap_before.startswith((".", "\n"))
        is_speaking = bool(_SPEAKING.search(place.text[max(0, place.start - AROUND) : place.start]))
        is_ended = place.gap_after != " " or place.after in ("", "here", "again")
        if word.istitle() and (is_greeted or is_speaking or place.after in ("here", "again")):
            return Sighting(Sign.ADDRESSED if is_given else Sign.BARE, *span, part)
        if is_given and (is_greeted or is_speaking):
            return Sighting(Sign.ADDRESSED if is_greeted and is_ended else Sign.BARE, *span, part)
        if _IN_A_HANDLE.match(place.text, place.end) or (before in ROLES and ":" in place.gap_before):
            return Sighting(Sign.BARE, *span, part)
        if not word[0].isupper() or word.isupper():
            is_uncased = len(word) > 3 and word.lower() not in place.ordinary and (is_given or word.isupper())
            return Sighting(Sign.FAINT, *span, part) if is_uncased else None
        return Sighting(Sign.BARE, *span, part) if place.may_be_a_person(is_given) else None

    @cached_property
    def _middle_and_surname(self) -> re.Pattern[str]:
        surnames = _any_of(self._words[-1])
        middle = r"[\"'(]?([A-Z][A-Za-z]*|[a-z](?=[._]))(?:[\"').][ _]?|[ _])"
        return re.compile(rf"[ ._]{middle}(?:[A-Z]\.? |([A-Z][a-z]+) )?(?i:{surnames}){_END}")


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))
