"""Finds the spans of a row that are particular to its subject."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from heapq import nlargest

import regex

from vestige.data.words import FUNCTION_WORDS, PRONOUNS
from vestige.facts.codes import is_code
from vestige.facts.documents.corpus import COMMON, FEW_SUBJECTS, LONGEST_VALUE, Corpus, Frame
from vestige.facts.documents.passages import SENTENCE_ENDS, SHAPE, Passage
from vestige.facts.fact import Nature

_RARE = 0.02
_BY_CHANCE = 4
_LOOSE_FACTS, _FOR_CHARACTERS = 16, 3000
"""Of prose, so many numbers and words are taken for so many characters."""
_INFLECTED = regex.compile(r"(?:ed|ing|ly)$")
_STATED = regex.compile(
    r"(?i)(?:\p{L}:|\b(?:diagnosis (?:is|was|of)|diagnosed with|(?:suffer|recover)\w* from|(?:treated|positive) for"
    r"|history of|allerg\w+ to|prescribed|takes|started on|(?:lives|living|resides|born) in|moved to|work\w* as))"
    r" (?:an? )?$"
)
"""What follows is said of the person, however many others it is true of."""
_BEFORE_A_VALUE = (FUNCTION_WORDS - PRONOUNS) | {",", ":", "(", "="}
_PHRASE = 24
_NEARLY_ALL = 0.7
_LISTING = regex.compile(r"(?i)\b(?:fig(?:ure)?s?|tables?)\.? ?$")


@dataclass(frozen=True)
class Span:
    passage: Passage
    start: int
    end: int
    kind: Nature
    frame: Frame | None = None
    """Of the field that it fills."""
    share: float = field(default=0, compare=False)
    """Of the other subjects, those who have its words, where it fills no field."""

    @property
    def value(self) -> str:
        return self.passage.text[self.start : self.end]


def find_spans(passage: Passage, corpus: Corpus) -> list[Span]:
    fields = corpus.filled_fields(passage)
    found, taken = [], set[int]()
    for (first, stop), frame in fields.items():
        if not _is_usual(span := _span(passage, first, stop, frame), first, corpus):
            found.append(span)
        taken.update(range(first, stop))
    for run in _stated_runs(passage, corpus, taken):
        found.append(_loose_span(passage, *run, corpus))
        taken.update(range(*run))
    loose = [_loose_span(passage, *run, corpus) for run in _rare_runs(passage, corpus, taken)]
    found += [span for span in loose if span.kind == "identifier"]
    most = _LOOSE_FACTS * (1 + len(passage.text) // _FOR_CHARACTERS) * (2 if corpus.size < FEW_SUBJECTS else 1)
    distinct = {span.value.casefold(): span for span in reversed(loose) if span.kind != "identifier"}
    return sorted(found + nlargest(most, distinct.values(), key=_worth), key=lambda span: span.start)


def span_at(passage: Passage, start: int, end: int, corpus: Corpus) -> Span:
    """One that a user chose."""
    tokens = passage.tokens
    frames = {(tokens[a].start, tokens[z - 1].end): frame for (a, z), frame in corpus.filled_fields(passage).items()}
    frame = frames.get((start, end))
    return Span(passage, start, end, _kind(passage.text[start:end], frame), frame)


def _is_usual(span: Span, first: int, corpus: Corpus) -> bool:
    """In a small corpus, a few subjects can share a value by chance."""
    alike = corpus.fields[span.frame or ()]
    most = _NEARLY_ALL if corpus.size < FEW_SUBJECTS else max(COMMON, _BY_CHANCE / alike.subjects)
    is_common = alike.share(span.value, span.passage.row.subject) > most
    return is_common or corpus.is_fixed(span.passage, first)


def _span(passage: Passage, first: int, stop: int, frame: Frame | None) -> Span:
    start, end = passage.tokens[first].start, passage.tokens[stop - 1].end
    return Span(passage, start, end, _kind(passage.text[start:end], frame), frame)


def _loose_span(passage: Passage, first: int, stop: int, corpus: Corpus) -> Span:
    share = min(corpus.share(passage, place) for place in range(first, stop))
    return replace(_span(passage, first, stop, None), share=share)


def _kind(value: str, frame: Frame | None) -> Nature:
    # A long decimal or a ratio is a measurement.
    if is_code(value) and not regex.fullmatch(r"\d+[.,/]\d+|\d+\.\d+-\d+\.\d+", value):
        return "identifier"
    return "field" if frame else "number" if regex.search(r"\d", value) else "word"


def _stated_runs(passage: Passage, corpus: Corpus, taken: set[int]) -> Iterator[tuple[int, int]]:
    """The words after a label or a phrase that introduces a fact, up to one that many more subjects have."""
    tokens = passage.tokens
    most = _NEARLY_ALL if corpus.size < FEW_SUBJECTS else COMMON
    for first, token in enumerate(tokens):
        if (
            first in taken
            or not token.is_content
            or not _STATED.search(passage.text[max(0, token.start - _PHRASE) : token.start])
        ):
            continue
        stop, share = first, corpus.share(passage, first)
        for place in range(first, min(first + LONGEST_VALUE, len(tokens))):
            if place in taken or not tokens[place].is_content or corpus.share(passage, place) > 2 * share + _RARE:
                break
            stop = place + 1
        # After a colon, a sentence may begin as well as a value.
        is_open = passage.before(first)[1] == ":" and passage.after(stop)[0] not in (",", *SENTENCE_ENDS)
        if share <= most and passage.after(stop)[0] != ":" and not is_open:
            yield first, stop


def _is_rare(passage: Passage, place: int, corpus: Corpus, goes_on: bool) -> bool:
    """Among few subjects, a value is shared by chance. It still stands where the words before it leave a choice."""
    others = corpus.others_with(passage, place)
    if others <= _RARE * corpus.size:
        return True
    if corpus.size >= FEW_SUBJECTS or others > min(_BY_CHANCE - 1, corpus.size / 3):
        return False
    if goes_on:
        return others == corpus.others_with(passage, place - 1)
    is_a_slot = passage.before(place)[1] in _BEFORE_A_VALUE and not _INFLECTED.search(passage.tokens[place].form)
    return is_a_slot and not corpus.is_expected(passage, place)


def _rare_runs(passage: Passage, corpus: Corpus, taken: set[int]) -> Iterator[tuple[int, int]]:
    """Numbers that are no boilerplate, and runs of words that hardly anyone else has."""
    tokens, first = passage.tokens, 0
    for place, token in enumerate([*tokens, None]):
        is_free = token is not None and place not in taken
        if token and is_free and token.is_content and _is_rare(passage, place, corpus, place > first):
            continue
        # One letter is an initial, and a word before a colon a label.
        is_label = bool(token and token.form == ":")
        if place > first and not is_label and tokens[place - 1].end - tokens[first].start > 2:
            yield first, min(place, first + LONGEST_VALUE - 1)
        if token and is_free and token.form == SHAPE and _is_own_number(passage, place, corpus):
            yield place, place + 1
        first = place + 1


def _is_own_number(passage: Passage, place: int, corpus: Corpus) -> bool:
    _, start, end = passage.tokens[place]
    opens_an_item = passage.before(place)[1] in SENTENCE_ENDS and passage.after(place + 1)[0] in (".", ")")
    is_numbering = (opens_an_item and end - start < 3) or _LISTING.search(passage.text[max(0, start - 10) : start])
    return not (is_numbering or corpus.is_common(passage, place) or corpus.is_fixed(passage, place))


def _worth(span: Span) -> tuple[float, int]:
    """Longer numbers, names, abbreviations and long terms say most about a person. Verbs and adverbs say least."""
    words = span.value.split()
    if span.kind == "number":
        return 6 + 2 * sum(map(str.isdigit, span.value)), -span.start
    before = span.passage.text[max(0, span.start - 4) : span.start].rstrip(" ")
    opens_sentence = not before or before[-1] in SENTENCE_ENDS
    is_name = words[0][0].isupper() and not opens_sentence
    size = max(10 if word.isupper() else len(word) * (0.4 if _INFLECTED.search(word) else 1) for word in words)
    return min(size, 12) + 2 * (len(words) > 1) + 4 * is_name - 4 * opens_sentence, -span.start
