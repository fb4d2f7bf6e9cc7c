"""What many subjects' rows share, and the fields that they fill differently."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from vestige.data.words import FUNCTION_WORDS, PRONOUNS
from vestige.facts.documents.passages import EDGE, NAME, SENTENCE_ENDS, SHAPE, Passage

COMMON = 0.35
"""A word or a value that a larger share of the subjects have is boilerplate."""
LONGEST_VALUE = 4
FEW_SUBJECTS = 30
"""Among fewer, a word that some others have may be a fact all the same."""
_FEWEST_VALUES = 4
_LEAST_SHARE = 0.04
_SAME_ENDING = 0.4
_FIXED = 0.7
_MOSTLY_NEW = 0.55
# What follows one of these is as often the next part of a template as a value.
_LOOSE = {NAME, ",", "and", "but", "also", *PRONOUNS, *SENTENCE_ENDS}

Frame = tuple[str, ...]
"""`<` and the two tokens before a value, or `>` and the two after it."""


@dataclass
class Field:
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """By value in lower case: how each subject who has it spells it."""
    endings: Counter[str] = field(default_factory=Counter)

    @cached_property
    def subjects(self) -> int:
        return len({subject for own in self.values.values() for subject in own})

    def share(self, value: str, subject: str) -> float:
        """Of the other subjects."""
        return len(self.values.get(value.casefold(), {}).keys() - {subject}) / max(self.subjects - 1, 1)


class Corpus:
    def __init__(self, passages: Mapping[str, Sequence[Passage]]) -> None:
        self.size = len(passages)
        self._users: Counter[object] = Counter()
        for own in passages.values():
            pairs = {pair for each in own for pair in pairwise(each.forms)}
            self._users.update(pairs | {form for each in own for form in each.forms})
            self._users.update({(SHAPE, each.spelt(n, n + 1), "") for each in own for n in _shapes(each)})
        self._templated: dict[Passage, set[int]] = {}
        for own in passages.values():
            for _, of_a_row in groupby(own, lambda passage: passage.row.id):
                self._templated |= self._templated_places(list(of_a_row))
        self._places: dict[Frame, Field] = {}
        for subject, own in passages.items():
            for each in own:
                for frame, first, stop, ending in self._candidates(each):
                    place, value = self._places.setdefault(frame, Field()), each.spelt(first, stop)
                    place.values.setdefault(value.casefold(), {})[subject] = value
                    place.endings[ending] += 1
        self.fields = {frame: place for frame, place in self._places.items() if self._is_field(frame, place)}
        by_size = sorted(self.fields.items(), key=lambda entry: entry[1].subjects)
        self._homes = {value: frame for frame, place in by_size for value in place.values if SHAPE not in frame[0]}

    def others_with(self, passage: Passage, place: int) -> int:
        """How many other subjects have that word, number or code."""
        form = passage.tokens[place].form
        return max(self._users[(SHAPE, passage.spelt(place, place + 1), "") if form == SHAPE else form] - 1, 0)

    def share(self, passage: Passage, place: int) -> float:
        """Of the other subjects, those who have that word, number or code."""
        return self.others_with(passage, place) / max(self.size - 1, 1)

    def is_expected(self, passage: Passage, place: int) -> bool:
        """Whether the others who have the word before it mostly go on in the same way."""
        before, form = passage.before(place)[1], passage.tokens[place].form
        return self._users[before, form] - 1 > _FIXED * (self._users[before] - 1)

    def is_common(self, passage: Passage, place: int) -> bool:
        return self.others_with(passage, place) > max(COMMON * (self.size - 1), min(4, self.size / 2 - 1))

    def is_fixed(self, passage: Passage, place: int) -> bool:
        """A number that nearly everyone has after these words, as in a letterhead."""
        alike = self._places.get((f"<{SHAPE}", *passage.before(place)))
        share = alike.share(passage.spelt(place, place + 1), passage.row.subject) if alike else 0
        return (
            passage.tokens[place].form == SHAPE
            and bool(alike)
            and share > _FIXED
            and self.others_with(passage, place) > 1
        )

    def filled_fields(self, passage: Passage) -> dict[tuple[int, int], Frame]:
        """By the span of tokens. A value that fills a field in other rows counts wherever it stands."""
        found: dict[tuple[int, int], Frame] = {}
        for frame, first, stop, _ in self._candidates(passage):
            if frame in self.fields:
                found.setdefault((first, stop), frame)
        taken = {place for span in found for place in range(*span)}
        for first in (n for n in sorted(self._templated[passage]) if passage.tokens[n].is_content):
            for stop in range(min(first + LONGEST_VALUE, len(passage.tokens)), first, -1):
                home = self._homes.get(value := passage.spelt(first, stop).casefold())
                if not home or not taken.isdisjoint(range(first, stop)) or passage.after(stop)[0] == ":":
                    continue
                # Where more subjects have it than in its field, it is a part of the template.
                if self._users[passage.before(first + 1)] <= max(3, len(self.fields[home].values[value])):
                    found[first, stop] = home
                    taken.update(range(first, stop))
        return found

    def _templated_places(self, passages: Sequence[Passage]) -> dict[Passage, set[int]]:
        """Of one row: all its tokens, or else those of the lines that follow a template amid its prose."""
        everything = {passage: range(len(passage.tokens)) for passage in passages}
        if self._is_templated(everything):
            return {passage: set(places) for passage, places in everything.items()}
        found: dict[Passage, set[int]] = {passage: set() for passage in passages}
        for passage in passages:
            ends = [place for place, token in enumerate(passage.tokens) if token.form == EDGE]
            for before, end in pairwise([-1, *ends, len(passage.tokens)]):
                if self._is_templated({passage: range(before + 1, end)}):
                    found[passage].update(range(before + 1, end))
        return found

    def _is_templated(self, places: Mapping[Passage, range]) -> bool:
        """In prose, most words stand after another word than in nearly all other rows."""
        pairs = []
        for passage, own in places.items():
            pairs += [(passage.forms[n + 1], passage.tokens[n].form) for n in own if passage.tokens[n].is_content]
        fewest = max(2, _LEAST_SHARE * self.size)
        return sum(self._users[pair] < fewest for pair in pairs) <= _MOSTLY_NEW * len(pairs)

    def _candidates(self, passage: Passage) -> Iterator[tuple[Frame, int, int, str]]:
        """Each number, and each run of words that are not common, with a frame and the token on its other side."""
        templated = self._templated[passage]
        for place in filter(templated.__contains__, _shapes(passage)):
            yield (f"<{SHAPE}", *passage.before(place)), place, place + 1, ""
        for first, stop in self._runs(passage) if templated else ():
            before, after = passage.before(first), passage.after(stop)
            if after[0] == ":" or first not in templated:
                continue
            if before[1] not in _LOOSE:
                yield ("<", *before), first, stop, after[0]
            elif after[0] not in SENTENCE_ENDS and SHAPE not in after:
                yield (">", *after), first, stop, ""

    def _runs(self, passage: Passage) -> Iterator[tuple[int, int]]:
        first = 0
        for place, token in enumerate([*passage.tokens, None]):
            if token and token.is_content and self._may_be_a_value(passage, place, place == first):
                continue
            if 0 < place - first <= LONGEST_VALUE:
                yield first, place
            first = place + 1

    def _may_be_a_value(self, passage: Passage, place: int, begins: bool) -> bool:
        form, before = passage.tokens[place].form, passage.before(place)[1]
        if not self.is_common(passage, place):
            return not self._is_joint(form)
        # Boilerplate in one place can be a value in another, as in "Occupation: nurse".
        is_slot = begins and before not in _LOOSE and (before in FUNCTION_WORDS or not before.isalpha())
        return is_slot and self._users[before, form] < min(COMMON * self.size, self._users[form] / 2)

    def _is_joint(self, form: str) -> bool:
        """A word of a template that only some rows use, such as "plays" or "ward", has many neighbours."""
        return self._neighbours[form] >= _FEWEST_VALUES

    @cached_property
    def _neighbours(self) -> Counter[str]:
        def is_word(form: str) -> bool:
            return form[0].isalpha() and form not in FUNCTION_WORDS

        pairs = [pair for pair in self._users if isinstance(pair, tuple) and len(pair) == 2 and all(map(is_word, pair))]
        # A value has several neighbours too, where templates vary. Theirs are more common than they are.
        sides = (
            Counter(pair[side] for pair in pairs if self._users[pair[1 - side]] < self._users[pair[side]] * 2)
            for side in (0, 1)
        )
        return next(sides) | next(sides)

    def _is_field(self, frame: Frame, place: Field) -> bool:
        if place.subjects < max(_FEWEST_VALUES, _LEAST_SHARE * self.size) or len(place.values) < _FEWEST_VALUES - 1:
            return False
        is_closed = max(place.endings.values()) >= _SAME_ENDING * place.endings.total()
        # A frame that one subject fills many times, such as "of the", is no field.
        is_once = place.endings.total() <= 3 * place.subjects or len(place.values) <= place.subjects * 1.5
        return is_closed and is_once and (frame[0] != ">" or len(place.values) >= _FEWEST_VALUES)


def _shapes(passage: Passage) -> Iterator[int]:
    return (place for place, token in enumerate(passage.tokens) if token.form == SHAPE)
