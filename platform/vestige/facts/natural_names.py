"""Parts of names that the data does not have, and that are as natural as those that it has."""

import pkgutil
import random
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module

_FEWEST_PARTS = 4
_USUAL = "en_US"


class NaturalNames:
    def __init__(self, role: str, parts: Sequence[str]) -> None:
        """`parts` are the retained subjects' first or last names."""
        self._role, self._parts = role, parts

    def draw(self, dice: random.Random, is_stuck: bool) -> str:
        """Modelled on a retained part: from a language that has that part, or else spliced with another."""
        if is_stuck or len(self._parts) < _FEWEST_PARTS:
            return dice.choice(self._unseen[_USUAL])
        for _ in range(10):
            start, end = dice.choice(self._parts), dice.choice(self._parts)
            if unseen := self._unseen.get(self._languages.get(start, "")):
                return dice.choice(unseen)
            spliced = start[: (len(start) + dice.randrange(2)) // 2 or 1] + end[(len(end) + dice.randrange(2)) // 2 :]
            if spliced not in self._parts:
                break
        return spliced

    @cached_property
    def _languages(self) -> dict[str, str]:
        """For each retained part, the language that has it and most of the others."""
        shared = {language: names.intersection(self._parts) for language, names in _names(self._role).items()}
        return {
            part: language
            for language in sorted(shared, key=lambda each: len(shared[each]))
            for part in shared[language]
        }

    @cached_property
    def _unseen(self) -> dict[str, list[str]]:
        names = _names(self._role)
        return {
            language: sorted(names[language].difference(self._parts))
            for language in {_USUAL, *self._languages.values()}
        }


@cache
def _names(role: str) -> dict[str, set[str]]:
    """Faker's, by language."""
    from faker.providers import person

    found = {}
    for language in sorted(module.name for module in pkgutil.iter_modules(person.__path__)):
        names = getattr(import_module(f"{person.__name__}.{language}").Provider, f"{role}_names")
        if not isinstance(names, property):
            found[language] = {name for name in names if name.isalpha()}
    return found
