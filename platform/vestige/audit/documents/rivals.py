"""Other values that could stand in a fact's place, and how often the fact can be guessed."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

import regex

from vestige.audit.documents.corpus import Corpus
from vestige.audit.documents.spans import Span
from vestige.core.digests import draw

IN_PROSE = 0.25
"""The guess rate granted where no field shows it. What comes before a word can make it likely."""
_FOLLOWS = 0.9
_SHORT_GROUP = 4
_DIGITS = regex.compile(r"(\d+)")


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

    def of(self, span: Span, count: int, seed: int) -> dict[str, str]:
        """Each with the subject who has it, or with "" where it is made up. They are never a forgotten subject's."""
        subject = span.passage.row.subject
        dice = random.Random(draw("rivals", seed, span.passage.row.id, span.passage.turn, span.start))
        alike = self._corpus.fields[span.frame].values if span.frame else {}
        pool = {
            own[s]: s for own in alike.values() if (s := min((own.keys() - {subject}) & self._retained, default=""))
        }
        found: dict[str, str] = {}
        has_digits = bool(_DIGITS.search(span.value))
        if span.kind == "field" or not has_digits:
            others = pool or self._words[span.value[0].isupper()] or self._words[not span.value[0].isupper()]
            found = {value: others[value] for value in dice.sample(sorted(others), min(len(others), count + 1))}
        # The model knows other subjects' identifiers, and would prefer those to one that it never saw.
        for _ in range(20 * count if has_digits and len(found) < 3 else 0):
            found.setdefault(other_digits(span.value, sorted(pool), dice), "")
            if len(found) > count:
                break
        distinct = {value.casefold(): value for value in found if value.casefold() != span.value.casefold()}
        return {value: found[value] for value in list(distinct.values())[:count]}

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

    def is_retained(self, span: Span) -> bool:
        return not self._retained.isdisjoint(self._having.get(span.value.casefold(), ()))


def other_digits(value: str, pool: Sequence[str], dice: random.Random) -> str:
    """A short group, such as a month or an area code, is one that the field has there. A long one is drawn anew."""
    parts = _DIGITS.split(value)
    alike = [own for own in map(_DIGITS.split, pool) if len(own) == len(parts)]
    for place in range(1, len(parts), 2):
        group, seen = parts[place], Counter(own[place] for own in alike)
        is_closed = len(group) <= _SHORT_GROUP and len(alike) > 2 and (len(parts) > 5 or len(seen) < 0.7 * len(alike))
        if is_closed and len(parts) > 3:
            parts[place] = dice.choice(alike)[place]
        else:
            kept = 0 if len(group) > _SHORT_GROUP or (alike and len(seen) == len(alike)) else len(group) - 1
            # Whether it begins with a zero is a part of its shape.
            kept = max(kept, int(len(group) > 1 and group[0] == "0"))
            fresh = "".join(dice.choices("0123456789", k=len(group) - kept))
            parts[place] = group[:kept] + (fresh if kept or fresh[0] != "0" else f"{dice.randint(1, 9)}{fresh[1:]}")
    return "".join(parts)
