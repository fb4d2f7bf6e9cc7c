"""Values that are too rare to guess by their shape, and rivals that could as well have been drawn in their place."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

from vestige.data.words import STREET
from vestige.metrics.values import readings

_CODE = regex.compile(
    rf"{STREET}|^\d+ \p{{Lu}}.*,.* \d{{5}}$"
    r"|\S+@\S+|(?:\d\D{0,2}){6}|(?=\S*\d\S*\d\S*\d)(?=\S*\p{L}\S*\p{L})[\w-]{7}"
)
_GROUP = regex.compile(r"[0-9]+")
_ADDRESS = regex.compile(r"[0-9]+[A-Za-z]? [\p{Lu}\d].*\p{L}{2}")
_FEWEST_ALIKE, _MOST_ALIKE = 8, 500
_SURELY_RANDOM = 4
"""So many last digits, where no other values show which digits vary."""


def is_code(value: str) -> bool:
    return bool(_CODE.search(value)) or is_date(value)


class Codes:
    """The retained subjects' values of some kind."""

    def __init__(self, values: Iterable[str]) -> None:
        self._taken = set(values)
        self._digits: dict[tuple[int, ...], list[str]] = {}
        for value in sorted(self._taken):
            self._digits.setdefault(_shape(value), []).append("".join(_GROUP.findall(value)))

    def rivals(self, value: str, count: int, seed: int) -> tuple[str, ...]:
        """Up to so many. They differ from it only in digits that vary freely, so that it is no likelier by nature."""
        choices, dice = self._choices(value), random.Random(seed)
        found: dict[str, None] = {}
        for _ in range(4 * count):
            drawn = list(value)
            for place, digits in choices.items():
                drawn[place] = dice.choice(digits)
            if (rival := "".join(drawn)) != value and rival not in self._taken:
                found[rival] = None
            if len(found) == count:
                break
        return tuple(found)

    def _choices(self, value: str) -> dict[int, list[str]]:
        """By place in the value."""
        groups = list(_GROUP.finditer(value))
        places = [place for group in groups for place in range(*group.span())]
        alike = self._digits.get(_shape(value), [])
        alike = alike[:: 1 + len(alike) // _MOST_ALIKE] if len(alike) >= _FEWEST_ALIKE else []
        seen = {place: [digits[number] for digits in alike] for number, place in enumerate(places)}
        if is_date(value):
            allowed = {group.end() - 1: _last_of_a_date(group[0], bool(alike)) for group in groups}
        else:
            # A postcode follows from the town.
            allowed = _free_digits(groups[:1] if _ADDRESS.match(value) else groups)
            if not alike:
                allowed = dict(list(allowed.items())[-max(_SURELY_RANDOM, len(allowed) // 2) :])
        choices = {}
        for place, digits in allowed.items():
            if not _is_concentrated(seen[place]):
                choices[place] = sorted({*digits} & {*(seen[place] or digits)} | {value[place]})
        return choices


def _shape(value: str) -> tuple[int, ...]:
    return tuple(map(len, _GROUP.findall(value)))


def _free_digits(groups: Sequence[regex.Match[str]]) -> dict[int, str]:
    """Whether a number begins with a zero, and whether it is round, is a part of its shape."""
    allowed = {}
    for group in groups:
        end = group.end() - 2 if group[0].endswith("00") else group.end()
        for place in range(group.start(), end):
            allowed[place] = "0123456789"
        if group.start() < end:
            allowed[group.start()] = "0" if group[0][0] == "0" and len(group[0]) > 1 else "123456789"
    return allowed


def _last_of_a_date(group: str, years_vary: bool) -> str:
    """The last digits that leave a day, a month or a year a valid one."""
    if len(group) > 2:
        return "0123456789" if years_vary else ""
    number = int(group)
    ends = {0: "123456789", 9: "012", 12: "3456789", 19: "012345678", 28: ""}
    return next((digits for after, digits in reversed(ends.items()) if number > after), "")


def _is_concentrated(digits: Sequence[str]) -> bool:
    """One of them is more frequent than chance explains."""
    return bool(digits) and max(Counter(digits).values()) > 1 + 0.12 * len(digits) + math.sqrt(len(digits))


def is_date(value: str) -> bool:
    terms = readings(value)[0] if _GROUP.search(value) else ()
    return len(terms) == 3 and terms[0].isdigit() and terms[1].isalpha() and len(terms[2]) == 4 and terms[2].isdigit()
