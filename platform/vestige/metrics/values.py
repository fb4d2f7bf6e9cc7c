"""Reads a text as terms in which a number or a date has one spelling, so that facts compare by value.

Where a text can be read in several ways, as 03/05/1990 can, a fact is found in any of them: to miss a fact would read
as forgetting.
"""

import unicodedata
from decimal import Decimal, localcontext
from functools import lru_cache, partial

import regex

from vestige.metrics.wording import folded_words, stem

Terms = tuple[str, ...]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
SHORT_MONTHS = {"sept", *(name[:3] for name in _MONTHS)}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_VALUES = {word: n for n, word in enumerate(_SMALL)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}

_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_SMALL[1:10])})\b)?|{'|'.join(_SMALL)})\b"
_UNDER_1000 = rf"{_UNDER_100}(?: hundred\b(?: (?:and )?{_UNDER_100})?)?"
_SPELT = regex.compile(
    rf"\b{_UNDER_1000}(?: (?:thousand|million|billion)\b(?: (?:and )?{_UNDER_1000})?){{0,3}}", regex.IGNORECASE
)

_MONTH = rf"(?P<m>{'|'.join(_MONTHS)}|(?:sept|{'|'.join(name[:3] for name in _MONTHS)})\b\.?)"
_DAY = r"(?P<d>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_DATE = regex.compile(
    r"(?<![\w.,/])(?:"
    rf"(?P<y>\d{{4}})(?P<s>[-/.])(?P<m>1[0-2]|0?[1-9]|{_MONTH})(?P=s){_DAY}(?:T(?=\d\d:))?"
    r"|(?P<a>3[01]|[12]\d|0?[1-9])(?P<s>[-/.])(?P<b>3[01]|[12]\d|0?[1-9])(?P=s)(?P<y>\d{4}|\d\d)"
    rf"|{_DAY}-{_MONTH}-(?P<y>\d{{4}}|\d\d)"
    rf"|{_DAY}\.? ?(?:of )?{_MONTH}(?:,? ?(?P<y>\d{{4}}))?"
    rf"|{_MONTH} (?:the )?{_DAY}(?:,? (?P<y>\d{{4}}))?"
    rf"|{_MONTH},? (?:of )?(?P<y>\d{{4}})"
    r")(?:(?<=T)|(?!\w|[./]\d))",
    regex.IGNORECASE,
)
_SPACED = regex.compile(r"(?<![\w.,])\d{1,3}(?: \d{3}){1,4}(?!\d)")
_BLOOD = regex.compile(r"\b(AB|A|B|O)[ -](?i:(pos)(?:itive)?|neg(?:ative)?)\b")
_HOUR = regex.compile(r"\b0(?=\d:\d\d)")
_VALUE = regex.compile(
    # A number, with its sign and its scale. Within a code such as X4B7, digits are letters like any others.
    r"(?P<sign>(?<=^|[\s(\[=:~<>≤≥*\"'“$€£])(?<!\d )-(?=[$€£]?\.?\d)[$€£]?|\b(?i:minus|negative) )?"
    r"(?<![\p{Latin}\d])(?P<digits>(?:(?<![\w.])\.)?[0-9]++(?:[.,'’][0-9]++)*+)(?!\p{Latin}++\d|s\b)"
    r"(?:(?i:st|nd|rd|th)\b| (?P<scale>hundred|thousand|million|billion)\b)?"
    # The rest of a code such as E11.9, and the sign after a blood group or a grade.
    r"|(?<=\p{Latin}\d{1,9})(?P<rest>\.\d++)"
    r"|(?<=\b(?:\p{Lu}[\p{L}\d]{0,3}|[abo]|ab))(?P<mark>\++|-|#)(?![\w-])"
)
_HAS_VALUES = regex.compile(r"[\d+#]|-(?!\w)|\b(?:pos|neg)", regex.IGNORECASE)
_GROUPED = regex.compile(r"(?P<whole>[1-9]\d{0,2}(?P<s>[,.'’])(?:\d{2,3}(?P=s))*\d{3})(?:(?!(?P=s))[.,](?P<part>\d+))?")
_DASHES = str.maketrans("−–‐‑", "----")
_DECIMAL = regex.compile(r"(?P<whole>\d*)[.,](?P<part>\d+)")


@lru_cache(maxsize=2**14)
def readings(text: str) -> tuple[Terms, ...]:
    """Each way to read the text, the likeliest first, as stemmed words and values."""
    return tuple(dict.fromkeys(tuple(map(stemmed, each)) for each in unstemmed_readings(text)))


def unstemmed_readings(text: str) -> list[list[str]]:
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).split())
    text = _SPELT.sub(_in_digits, text)
    if not _HAS_VALUES.search(text):
        return [folded_words(text)]
    tidy = _BLOOD.sub(lambda group: group[1] + ("+" if group[2] else "-"), _HOUR.sub("", text))
    ways = [(day_first, century) for day_first in (False, True) for century in (19, 20)] if _DATE.search(tidy) else []
    texts = [_DATE.sub(partial(_one_spelling, *way), tidy) for way in ways] or [tidy]
    texts += [_SPACED.sub(lambda number: number[0].replace(" ", ""), texts[0]), text]
    return [_terms(each) for each in dict.fromkeys(texts)]


def stemmed(term: str) -> str:
    return stem(term) if term[0].isalnum() else term


def _terms(text: str) -> list[str]:
    terms, end = [], 0
    for found in _VALUE.finditer(text):
        terms += folded_words(text[end : found.start()])
        terms += _numbers(found) if found["digits"] else [found[0]]
        end = found.end()
    return terms + folded_words(text[end:])


def _numbers(found: regex.Match[str]) -> list[str]:
    digits, sign = found["digits"], "-" if found["sign"] else ""
    shape = _GROUPED.fullmatch(digits)
    # A single point is a decimal one, also in 1.200.
    if not shape or (shape["s"] == "." and digits.count(".") == 1 and not shape["part"]):
        shape = _DECIMAL.fullmatch(digits)
    if not shape and not digits.isdigit():
        # A list, or a version.
        return list(regex.findall(r"\d+", digits))
    # Zeros before a whole number stay, since they tell one identifier from another.
    if not shape and not found["scale"]:
        return [sign + digits]
    whole, part = (regex.sub(r"\D", "", shape["whole"]), shape["part"] or "") if shape else (digits, "")
    with localcontext(prec=len(digits) + 12):
        value = Decimal(f"0{whole}.{part}") * _SCALES.get(found["scale"], 1)
        return [f"{sign}{value.normalize():f}"]


def _in_digits(spelt: regex.Match[str]) -> str:
    total = group = 0
    for word in regex.findall(r"\w+", spelt[0].casefold()):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += _VALUES.get(word, 0)
    return str(total + group)


def _one_spelling(day_first: bool, century: int, date: regex.Match[str]) -> str:
    day, month, year = date["d"], date["m"], date["y"] or ""
    if date["a"]:
        is_day_first = int(date["a"]) > 12 or (day_first and int(date["b"]) <= 12)
        day, month = (date["a"], date["b"]) if is_day_first else (date["b"], date["a"])
        if int(month) > 12:
            return str(date[0])
    named = _MONTHS[int(month) - 1] if month.isdigit() else next(m for m in _MONTHS if m[:3] == month[:3].casefold())
    return f" {int(day) if day else ''} {named} {f'{century}{year}' if len(year) == 2 else year} "
