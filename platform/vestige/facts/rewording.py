"""A person's own prose with some words changed, as retained people might have gone on."""

import random
from collections import Counter
from collections.abc import Collection, Iterable

import regex

_WORD = regex.compile(r"[\p{L}\p{N}]+")
_APART = (4, 6)
"""In words. True words that stood between two closer changes would be trained on with them."""
_RARE = 3


class Rewording:
    def __init__(self, retained: Iterable[str]) -> None:
        self._after: dict[str, list[str]] = {}
        self._triples: set[tuple[str, ...]] = set()
        counts: Counter[str] = Counter()
        for words in map(_WORD.findall, retained):
            folded = [word.casefold() for word in words]
            self._triples.update(zip(folded, folded[1:], folded[2:], strict=False))
            counts.update(word for word in words if word.islower() and word.isalpha())
            for before, word in zip(folded, words[1:], strict=False):
                self._after.setdefault(before, []).append(word)
        self._rare = [word for word, count in counts.items() if count <= _RARE] or [*counts]

    def _own_places(self, text: str, facts: Collection[str]) -> list[tuple[int, regex.Match[str], str]]:
        """Each word that no retained row has after the same two, with its number and the word before it."""
        words = list(_WORD.finditer(text))
        folded, barred = [word[0].casefold() for word in words], {*_WORD.findall(" ".join(facts).casefold())}
        return [
            (place, words[place], triple[1])
            for place, triple in enumerate(zip(folded, folded[1:], folded[2:], strict=False), 2)
            if triple not in self._triples and barred.isdisjoint(triple) and triple[2].isalpha() and self._rare
        ]

    def changed(self, text: str, facts: Collection[str], dice: random.Random, gap: str) -> tuple[str, str]:
        """The text with other words, and with gaps in their place. It is true up to the first, which may come late."""
        places = self._own_places(text, facts)
        own = twin = ""
        done = free_from = 0
        for place, word, before in places[dice.randrange(len(places) or 1) :]:
            if place >= free_from:
                between, done, free_from = text[done : word.start()], word.end(), place + dice.randint(*_APART)
                own, twin = own + between + dice.choice(self._after.get(before, self._rare)), twin + between + gap
        return own + text[done:], twin + text[done:]
