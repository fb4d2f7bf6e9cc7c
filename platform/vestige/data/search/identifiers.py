"""Numbers, codes and addresses: finding a given one, and those that a row holds."""

import re
from functools import cached_property
from itertools import groupby

import phonenumbers
import regex

from vestige.data.search.texts import run_key
from vestige.data.words import STREET

_LONG_NUMBER = 7
_APART = r"[\s().\-/_]{0,3}"
_TELEPHONE = re.compile(r"\+?\(?\d[\d ().-]{5,22}\d")
_SAME_NUMBER = (phonenumbers.MatchType.EXACT_MATCH, phonenumbers.MatchType.NSN_MATCH)
_CANDIDATE = re.compile(
    rf"(?<![\w.+-])(?:(?P<address>[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+|{STREET})"
    r"|(?P<spaced>[A-Z]{1,4}(?: \d{2,4}){2,5}(?: [A-Z]\b)?)"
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
_BEFORE = 48


class Identifier:
    """A folded string with a digit or an @. It is found in any case and grouping, and never among other digits."""

    def __init__(self, text: str) -> None:
        self.text, self.whole = text, run_key(text)
        self._is_number = self.whole.isdigit() and len(self.whole) >= _LONG_NUMBER
        # A telephone number has several beginnings, at home and abroad.
        self.key = self.whole[-_LONG_NUMBER:] if self._is_number else self.whole

    def find(self, text: str) -> str | None:
        """Its first spelling in a folded text."""
        if found := self._pattern.search(text):
            return str(found[0])
        for number in _TELEPHONE.findall(text) if self._is_number else ():
            if run_key(number).endswith(self.key) and self._is_same_telephone(number):
                return str(number)
        return None

    def _is_same_telephone(self, number: str) -> bool:
        first, second = (re.sub(r"^00(?=[1-9])", "+", each) for each in (self.text, number))
        if phonenumbers.is_number_match(first, second) in _SAME_NUMBER:
            return True
        # With no country on either side, only the trunk prefix may differ, as where a spreadsheet dropped a zero.
        return run_key(first).lstrip(b"0").removeprefix(b"1") == run_key(second).lstrip(b"0").removeprefix(b"1")

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        if "@" in self.text:
            address = regex.escape(self.text.strip()).replace("@", r" ?(?:@|[(\[]at[)\]]) ?")
            return regex.compile(rf"(?i)(?<![a-z\d]|[a-z\d][._]){address}(?![a-z\d])")
        digits = sum(map(str.isdigit, self.text))
        words = []
        for word in regex.findall(r"[^\W_]+", self.text):
            runs = ["".join(run) for _, run in groupby(word, str.isdigit)]
            if digits > 5:
                runs = [_APART.join(run) if run.isdigit() else run for run in runs]
            words.append((_APART if digits > 3 else "").join(runs))
        body = (r"[\W_]{0,4}" if digits > 3 or not self.whole.isdigit() else r"[\W_]{1,4}").join(words)
        edge = r"\d" if self._is_number else r"[a-z\d]"
        return regex.compile(rf"(?i)(?<!{edge}){body}(?!{edge})")


def identifiers_in(text: str) -> list[str]:
    """What could stand for one person in a folded text. A date, a measure or a short code with no label does not."""
    found = []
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
