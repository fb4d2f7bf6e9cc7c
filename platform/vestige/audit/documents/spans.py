"""Finds the spans of a row that are particular to its subject."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest

import regex

from vestige.audit.documents.corpus import COMMON, LONGEST_VALUE, Corpus, Frame
from vestige.audit.documents.passages import SENTENCE_ENDS, SHAPE, Passage
from vestige.audit.facts import is_code

_RARE = 0.02
_BY_CHANCE = 4
_LOOSE_FACTS, _FOR_CHARACTERS = 16, 3000
"""Of prose, so many numbers and words are taken for so many characters."""
_INFLECTED = regex.compile(r"(?:ed|ing|ly)$")
_LISTING = regex.compile(r"(?i)\b(?:fig(?:ure)?s?|tables?)\.? ?$")


@dataclass(frozen=True)
class Span:
    passage: Passage
    start: int
    end: int
    kind: str
    frame: Frame | None = None
    """Of the field that it fills."""

    @property
    def value(self) -> str:
        return self.passage.text[self.start : self.end]


def find_spans(passage: Passage, corpus: Corpus) -> list[Span]:
    fields = corpus.filled_fields(passage)
    taken = {place for span in fields for place in range(*span)}
    found = [_span(passage, *place, frame) for place, frame in fields.items()]
    found = [span for span, (first, _) in zip(found, fields, strict=True) if not _is_usual(span, first, corpus)]
    loose = [_span(passage, *run, None) for run in _rare_runs(passage, corpus, taken)]
    found += [span for span in loose if span.kind == "identifier"]
    most = _LOOSE_FACTS * (1 + len(passage.text) // _FOR_CHARACTERS)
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
    is_common = alike.share(span.value, span.passage.row.subject) > max(COMMON, _BY_CHANCE / alike.subjects)
    return is_common or corpus.is_fixed(span.passage, first)


def _span(passage: Passage, first: int, stop: int, frame: Frame | None) -> Span:
    start, end = passage.tokens[first].start, passage.tokens[stop - 1].end
    return Span(passage, start, end, _kind(passage.text[start:end], frame), frame)


def _kind(value: str, frame: Frame | None) -> str:
    # A long decimal or a ratio is a measurement.
    if is_code(value) and not regex.fullmatch(r"\d+[.,/]\d+|\d+\.\d+-\d+\.\d+", value):
        return "identifier"
    return "field" if frame else "number" if regex.search(r"\d", value) else "word"


def _rare_runs(passage: Passage, corpus: Corpus, taken: set[int]) -> Iterator[tuple[int, int]]:
    """Numbers that are no boilerplate, and runs of words that hardly anyone else has."""
    tokens, first = passage.tokens, 0
    for place, token in enumerate([*tokens, None]):
        is_free = token is not None and place not in taken
        if token and is_free and token.is_content and corpus.others_with(passage, place) <= _RARE * corpus.size:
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
