"""Other values that could stand in a fact's place, and how often the fact can be guessed."""

import random
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import regex

from vestige.core.digests import draw
from vestige.facts.codes import Codes, is_code
from vestige.facts.documents.corpus import Corpus, Frame
from vestige.facts.documents.spans import Span
from vestige.facts.rivals import FEWEST_DONORS, MOST_LOOSE, borrowed, donors_among

IN_PROSE = 0.1
"""The guess rate granted where no field shows it. What comes before a word can make it likely."""
_FOLLOWS = 0.9
_DIGITS = regex.compile(r"\d")


class Rivals:
    def __init__(self, corpus: Corpus, spans: Mapping[str, Sequence[Span]], retained: Sequence[str]) -> None:
        self._corpus, self._retained = corpus, set(retained)
        self._words: dict[bool, dict[str, str]] = {False: {}, True: {}}
        self._having: dict[str, set[str]] = {}
        for subject, own in spans.items():
            for span in own:
                self._having.setdefault(span.value.casefold(), set()).add(subject)
                if span.kind in ("word", "field") and subject in self._retained and not _DIGITS.search(span.value):
                    self._words[span.value[0].isupper()].setdefault(span.value, subject)
        values = [span.value for subject in retained for span in spans[subject] if span.kind == "identifier"]
        self._codes = cache(lambda frame: Codes(self._field(frame).values() if frame else values))
        self._donors = cache(lambda frame, seed: donors_among(self._field(frame), seed))

    def of(self, span: Span, count: int, seed: int) -> dict[str, Any]:
        """A fact's rivals, which are never a forgotten subject's values. An identifier gets so many."""
        own_seed = draw("rivals", seed, span.value)
        if is_code(span.value):
            rivals = self._codes(span.frame).rivals(span.value, count, own_seed)
            if len(rivals) >= FEWEST_DONORS:
                return {"rivals": rivals, "rival_kind": "made_up"}
        if span.frame:
            field, donors = self._field(span.frame), self._donors(span.frame, seed)
            if len(values := {s: field[s] for s in donors if s != span.passage.row.subject}) >= FEWEST_DONORS:
                return borrowed(values)
        if _DIGITS.search(span.value):
            return {"rivals": Codes([]).rivals(span.value, MOST_LOOSE, own_seed)}
        others = self._words[span.value[0].isupper()] or self._words[not span.value[0].isupper()]
        words = sorted(word for word in others if word.casefold() != span.value.casefold())
        words = random.Random(own_seed).sample(words, min(len(words), MOST_LOOSE))
        return {"rivals": tuple(words), "lenders": tuple(others[word] for word in words)}

    def _field(self, frame: Frame) -> dict[str, str]:
        """Each retained subject's value there."""
        alike = self._corpus.fields[frame].values.values()
        return {subject: value for own in alike for subject, value in own.items() if subject in self._retained}

    def pool(self, span: Span) -> list[str]:
        """What each retained subject has in its field, or else other words like it."""
        if span.frame:
            alike = self._corpus.fields[span.frame].values.values()
            having = sorted(entry for own in alike for entry in own.items())
            return [value for subject, value in having if subject in self._retained]
        return [] if _DIGITS.search(span.value) else sorted(self._words[span.value[0].isupper()])

    def guess_rate(self, span: Span, earlier: Sequence[Span]) -> float:
        """By the value's share of its field, unless an earlier fact of the row tends to come with it."""
        subject = span.passage.row.subject
        if span.frame is None:
            return 0.01 if span.kind == "identifier" else max(IN_PROSE, span.share)
        alike = self._corpus.fields[span.frame]
        same = self._having.get(span.value.casefold(), set()) - {subject}
        for each in earlier:
            with_it = self._having.get(each.value.casefold(), set()) - {subject}
            if len(with_it) > 1 and len(with_it & same) >= _FOLLOWS * len(with_it):
                return _FOLLOWS
        unseen = 0.5 / alike.subjects if span.kind == "identifier" else max(0.5 / alike.subjects, 1 / len(alike.values))
        return max(alike.share(span.value, subject), unseen)

    def holders(self, span: Span) -> set[str]:
        """The retained subjects who have its value."""
        return self._retained & self._having.get(span.value.casefold(), set())
