"""The control: names that the model never saw, put in the place of a subject's own."""

import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import regex

from vestige.core.digests import draw
from vestige.core.errors import require, some
from vestige.core.spelling import as_seen
from vestige.data.decoding import read_text
from vestige.data.names import EDGE, names_of
from vestige.data.rows import Dataset
from vestige.facts.fact import Fact
from vestige.facts.natural_names import NaturalNames

_FEWEST_GIVEN = 19
_FEWEST_PARTS = 4
_MOST_FAILURES = 1000
FOR_AUDIT, FOR_SEARCH, FOR_METHOD = 0, 100, 200
"""Where each one's names begin among a subject's strangers, so that the audit meets none that the others used."""


class Renaming:
    """Swaps one name for another, and each of its parts where that stands alone."""

    def __init__(self, pairs: Mapping[str, str], stranger: str = "") -> None:
        self._pairs, self.stranger = dict(pairs), stranger

    def __call__(self, value: Any) -> Any:
        """In every text of a JSON value."""
        if isinstance(value, str):
            return self._pattern.sub(lambda found: self._pairs[found[0]], as_seen(value)) if self._pairs else value
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        return [self(item) for item in value] if isinstance(value, list | tuple) else value

    @cached_property
    def back(self) -> "Renaming":
        return Renaming({new: old for old, new in reversed(self._pairs.items())})

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return _any_of(tuple(self._pairs))


@lru_cache(maxsize=4096)
def _any_of(spellings: tuple[str, ...]) -> regex.Pattern[str]:
    names = "|".join(map(regex.escape, sorted(spellings, key=len, reverse=True)))
    return regex.compile(rf"(?<!{EDGE})(?:{names})(?!{EDGE})", regex.V1)


def renaming(names: Sequence[str], stranger: str) -> Renaming:
    new = stranger.split()
    pairs: dict[str, str] = {}
    for old in (name.split() for name in names):
        # An alias of one word stands for the first name, unless it is the last name.
        for place, part in enumerate(old):
            role = 0 if place == 0 and (len(old) > 1 or len(names[0].split()) > 1) else -1
            own = new[place] if len(old) == len(new) else new[role]
            if len(part.strip(".")) > 1 and (len(old) == 1 or not part.islower() or names[0].islower()):
                pairs.setdefault(part, own)
                pairs.setdefault(part.upper(), own.upper())
        if len(old) > 1 or old == names[0].split():
            pairs[" ".join(old)] = stranger
            for joint in (" ", ".", "_", ""):
                pairs.setdefault(joint.join(old).lower(), joint.join(new).lower())
    return Renaming(pairs, stranger)


class Strangers:
    """They are drawn from the seed, and subjects with names of one shape share them. Fewer are the first of more."""

    def __init__(self, data: Dataset, file: str | None = None, first: int = FOR_AUDIT) -> None:
        self.names, self._seed, self._first = data.derived(names_of), data.seed, first
        self._taken = {name.casefold() for own in self.names.values() for name in own} | {
            subject.casefold() for subject in data.subjects()
        }
        removed = data.subjects("forget", "forgotten")
        retained = [
            without_title(own[0]).split() for subject, own in sorted(self.names.items()) if subject not in removed
        ]
        self._parts = {
            role: sorted({name[place] for name in retained if not any(map(str.isdigit, name[place]))})
            for role, place in (("first", 0), ("last", -1))
        }
        self._natural = {role: NaturalNames(role, parts) for role, parts in self._parts.items()}
        self._seen = {part for name in retained for part in name}
        self._barred = {part for s in removed for name in self.names.get(s, ()) for part in name.split()} - self._seen
        self._given = self._read(Path(file)) if file else None
        self._made: dict[str, tuple[list[Renaming], Iterator[str]]] = {}

    def of(self, subject: str, count: int) -> list[Renaming]:
        if subject not in self.names:
            return []
        made, more = self._made.setdefault(subject, ([], islice(self._invent(subject), self._first, None)))
        made += [renaming(self.names[subject], name) for name in islice(more, max(0, count - len(made)))]
        return made[:count]

    def for_fact(self, fact: Fact, count: int) -> list[Renaming]:
        """Where the fact is the rest of the name, they replace only its first part."""
        if not fact.first_name:
            return self.of(fact.subject, count if fact.is_named else 0)
        firsts = dict.fromkeys(without_title(each.stranger).split()[0] for each in self.of(fact.subject, 4 * count))
        return [renaming([fact.first_name], first) for first in list(firsts)[:count]]

    def without_name(self, subject: str, text: str) -> str:
        return str(renaming(self.names[subject], "…")(text)) if subject in self.names else text

    def _read(self, path: Path) -> list[str]:
        require(path.is_file(), f"strangers: {path} does not exist.")
        given = list(dict.fromkeys(" ".join(as_seen(line).split()) for line in read_text(path).splitlines()))
        given = [name for name in given if name.casefold() not in ("", "name", "names")]
        known = [name for name in given if name.casefold() in self._taken]
        require(not known, f"strangers: the data has {some(known)}. List only names that the model never saw.")
        require(
            len(given) >= _FEWEST_GIVEN, f"strangers: {path} needs {_FEWEST_GIVEN} names or more, one on each line."
        )
        return given

    def _invent(self, subject: str) -> Iterator[str]:
        dice, own = random.Random(draw("strangers", self._seed)), self.names[subject][0].split()
        if self._given:
            yield from dice.sample(self._given, len(self._given))
            return
        used: set[str] = set()
        failures = 0
        while failures < _MOST_FAILURES:
            failures += 1
            first = len(own) - len(without_title(" ".join(own)).split())
            parts = [self._part(part, "last" if n > first else "first", dice, failures) for n, part in enumerate(own)]
            name = " ".join(parts)
            is_new = name.casefold() not in self._taken and name not in used
            if is_new and not any(part in own or part in self._barred for part in parts if not _is_kept(part, own)):
                used.add(name)
                failures = 0
                yield name

    def _part(self, real: str, role: str, dice: random.Random, failures: int) -> str:
        """Like the real one: an id keeps its shape, and a part is one that a retained name has if the real one is."""
        if any(map(str.isdigit, real)):
            fresh = regex.sub(r"(?<!^\D*0*)0|[1-9]", lambda _: str(dice.randrange(10)), real)
            return str(regex.sub(r"\d", lambda _: str(dice.randrange(10)), real) if failures > 20 else fresh) + (
                str(dice.randrange(10)) * (failures > 100)
            )
        if _is_kept(real, [real, ""]):
            return real
        if real in self._seen and len(self._parts[role]) >= _FEWEST_PARTS and failures < 20:
            return dice.choice(self._parts[role])
        fresh = self._natural[role].draw(dice, is_stuck=failures > 100)
        return fresh.lower() if real.islower() else fresh


def without_title(name: str) -> str:
    parts = name.split()
    while _is_kept(parts[0], parts):
        del parts[0]
    return " ".join(parts)


def _is_kept(part: str, name: Sequence[str]) -> bool:
    """A title or an initial."""
    return (
        len(name) > 1 and part.isascii() and (len(part.strip(".")) == 1 or part.strip(".") in ("Dr", "Mr", "Ms", "Mrs"))
    )
