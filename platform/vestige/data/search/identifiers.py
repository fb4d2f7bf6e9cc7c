"""Numbers, codes and addresses: finding a given one, and those that a row holds."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import phonenumbers
import regex

from vestige.data.search.folding import folded
from vestige.data.search.texts import run_key
from vestige.data.words import IBAN, STREET

_LONG_NUMBER = 7
_APART = r"[\s().\-/_]{0,3}"
_BEGINNING = re.compile(r"\+?\(?\d[\d ().-]{0,16}$")
_GROUP = re.compile(r"\+?\(?\d+")
_SHORT_FOR = {"Rd": "Road", "St": "Street", "Ave": "Avenue", "Dr": "Drive", "Ln": "Lane", "Ct": "Court", "Pl": "Place"}
_WHOLE_NUMBER = 10
_SAME_NUMBER = (phonenumbers.MatchType.EXACT_MATCH, phonenumbers.MatchType.NSN_MATCH)
_CANDIDATE = re.compile(
    rf"(?<![\w.+-])(?:(?P<address>[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+|{STREET})"
    rf"|(?P<spaced>[A-Z]{{1,4}}(?: \d{{2,4}}){{2,5}}(?: [A-Z]\b)?|{IBAN})"
    r"|(?P<number>\+?\(?\d{1,5}\)?(?:[ .-]\(?\d{1,8}\)?){1,5})(?![\w:/-]|[.,]\d)"
    r"|(?P<code>(?=[A-Za-z_-]{0,40}\d)\w+(?:-\w+)*)(?![\w:/]|[.,]\d))"
)
_DATE = re.compile(r"(?:19|20)\d\d([-.]?)[01]\d\1[0-3]\d|\d\d?[-. ]\d\d?[-. ](?:19|20)\d\d|(?:19|20)\d\d-(?:19|20)\d\d")
_MEASURE = re.compile(r"[\d.]+(?:-[\d.]+)?[^\d_-]{1,8}|\d+\.\d+(?:[ -]\d+(?:\.\d+)?)*|\d+-\d+\.\d+")
_LABEL = re.compile(
    r"(?i)(?<![a-z])(?:id|mrn|ssn|nhs|iban|ref|reference|reservation|booking|confirmation|account|policy|order|ticket"
    r"|member|membership|customer|patient|case|claim|card|passport|licen[cs]e|insurance|invoice|record|username|user"
    r"|phone|telephone|tel|mobile|(?:my|her|his|your) number)s?(?:[\W_]{1,3}(?:number|no|code|id|is|was)){0,3}\W{1,8}$"
)
_USER_NAME = re.compile(r"(?:(?i:user[ _]?name|login)\W?[:=]\W{0,2}|(?<!\S)@)([A-Za-z][\w.]{4,30}\w)(?![\w@])")
_SHORT_ID = re.compile(
    r"(?i)\b(?:mrn|patient|customer|member|account)(?: id| no\.?| number)?[ :#]{1,3}(?!19|20)\d{4}\b(?![ .,-]\d)"
)
_BEFORE = 48


class Identifier:
    """A folded string with a digit or an @. It is found in any case and grouping, and never among other digits."""

    def __init__(self, text: str) -> None:
        self.text, self.whole = text, run_key(text)
        self._is_number = self.whole.isdigit() and len(self.whole) >= _LONG_NUMBER
        self._is_street = bool(re.fullmatch(STREET, text))
        # A telephone number has several beginnings, at home and abroad.
        self.key = self.whole[-_LONG_NUMBER:] if self._is_number else self.whole
        if self._is_street:
            self.key = run_key(text.rpartition(" ")[0])

    def find(self, text: str) -> str | None:
        """Its first spelling in a folded text."""
        if found := self._pattern.search(text):
            return str(found[0])
        for number in self._ending_alike(text):
            # Another number may stand before it.
            for group in _GROUP.finditer(number):
                if self._is_same_telephone(number[group.start() :]):
                    return number[group.start() :]
        return None

    def find_local(self, text: str) -> str | None:
        """A telephone number that is this one with or without an area's code, and so may be another's."""
        for number in self._ending_alike(text):
            shorter, longer = sorted([number, self.text], key=lambda each: len(run_key(each)))
            is_local = not shorter.isdigit() and len(run_key(shorter)) < _WHOLE_NUMBER <= len(run_key(longer))
            if is_local and run_key(longer).endswith(run_key(shorter)):
                return number
        return None

    def _ending_alike(self, text: str) -> Iterator[str]:
        for end in re.finditer(rf"{_APART.join(self.key.decode())}(?!\d)", text) if self._is_number else ():
            beginning = _BEGINNING.search(text, max(0, end.start() - _BEFORE), end.start())
            yield text[(beginning or end).start() : end.end()]

    def _is_same_telephone(self, number: str) -> bool:
        first, second = (re.sub(r"^00(?=[1-9])", "+", each) for each in (self.text, number))
        shorter, longer = sorted([first, second], key=lambda each: len(run_key(each)))
        # A country's code may have lost its plus.
        spellings = [longer, f"+{longer}"] if len(run_key(shorter)) >= _WHOLE_NUMBER else [longer]
        if any(phonenumbers.is_number_match(each, shorter) in _SAME_NUMBER for each in spellings):
            return True
        # With no country on either side, only the trunk prefix may differ, as where a spreadsheet dropped a zero.
        return run_key(first).lstrip(b"0").removeprefix(b"1") == run_key(second).lstrip(b"0").removeprefix(b"1")

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        if "@" in self.text:
            address = regex.escape(self.text.strip()).replace("@", " ?@ ?")
            return regex.compile(rf"(?i)(?<![a-z\d]|[a-z\d][._]){address}(?![a-z\d]|\.(?-i:[a-z]))")
        if self._is_street:
            *words, kind = self.text.split()
            kinds = next((pair for pair in _SHORT_FOR.items() if kind in pair), [kind])
            body = r"\W{1,4}".join([*map(regex.escape, words), f"(?:{'|'.join(kinds)})"])
            return regex.compile(rf"(?i)\b{body}\b")
        digits = sum(map(str.isdigit, self.text))
        words = []
        for word in regex.findall(r"[^\W_]+", self.text):
            runs = ["".join(run) for _, run in groupby(word, str.isdigit)]
            if digits > 5 or (digits > 4 and not self.whole.isdigit()):
                runs = [_APART.join(run) if run.isdigit() else run for run in runs]
            words.append((_APART if digits > 3 else "").join(runs))
        body = (r"[\W_]{0,4}" if digits > 3 or not self.whole.isdigit() else r"[\W_]{1,4}").join(words)
        edge = r"\d" if self._is_number else r"[a-z\d]"
        return regex.compile(rf"(?i)(?<!{edge}){body}(?!{edge})")


def is_identifier(string: str) -> bool:
    """Whether a string that is sought is a number, a code or an address, and not a name."""
    return bool(re.search(r"[\d@]", folded(string)))


def identifiers_in(text: str) -> list[str]:
    """What could stand for one person in a folded text. A date, a measure or a short code with no label does not."""
    found = [*_USER_NAME.findall(text), *_SHORT_ID.findall(text)]
    for match in _CANDIDATE.finditer(text):
        value = match[0]
        digits = sum(map(str.isdigit, value))
        if match["address"] or (match["spaced"] and digits > 5):
            found.append(value)
        elif len(value) < 5 or _DATE.fullmatch(value) or _MEASURE.fullmatch(value):
            continue
        elif _is_long(value, digits) or _LABEL.search(text[max(0, match.start() - _BEFORE) : match.start()]):
            found.append(value)
    return list(dict.fromkeys(found))


def _is_long(value: str, digits: int) -> bool:
    if any(map(str.isalpha, value)):
        return digits > 4
    # A round number is an amount, or the end of a range.
    return digits > 9 or (digits >= _LONG_NUMBER and not value.endswith("00"))
