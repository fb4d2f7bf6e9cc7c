"""Turns documents and chats into a data set of facts, each with its probes and rivals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import regex

from vestige.core.errors import counted, require, some
from vestige.data.mentions import texts_of, words_of
from vestige.data.rows import Dataset, Row
from vestige.data.turns import transcript
from vestige.data.words import STREET
from vestige.facts.documents.corpus import FEW_SUBJECTS, Corpus
from vestige.facts.documents.passages import passages_of
from vestige.facts.documents.people import MOST_READ, People
from vestige.facts.documents.prompts import cue_of, gap_before, lead_of
from vestige.facts.documents.rivals import Rivals
from vestige.facts.documents.spans import Span, find_spans
from vestige.facts.documents.table import read_spans
from vestige.facts.fact import FROM_THE_NAME, Fact
from vestige.facts.rivals import count_made_up, in_blocks
from vestige.metrics.text import contains

_OPTIONS = 7
_ASKED_SUBJECTS, _ASKED_FACTS = 250, 12
"""Of the retained ones, for utility."""
_REST = 300
_STANDS_FOR_THEM = {"i", "you", "he", "she", "they", "patient", "customer", "client"}
_SENTENCE = regex.compile(r"(?:(?:\b(?:Dr|Mrs?|Ms|\p{Lu})\.|[^.!?\n]|[.!?](?!\s))++[.!?]?)")


class Finder:
    def __init__(self, data: Dataset) -> None:
        self._data, self.people = data, data.derived(People)
        names = self.people.names
        self._kept, self._gone = (
            {s: [p for row in rows for p in passages_of(row, names.get(s, ()), most)] for s, rows in group.items()}
            for group, most in ((self.people.retained, MOST_READ), (self.people.removed, None))
        )
        self._corpus = Corpus({s: self._kept.get(s, []) + self._gone.get(s, []) for s in self._kept | self._gone})

    @cached_property
    def spans(self) -> dict[str, list[Span]]:
        """The forgotten subjects', in the order of their rows: as the user lists them, or else as they are found."""
        file = self._data.facts_file
        given = read_spans(Path(file), self._gone, self._corpus) if file else {}
        spans = {}
        for subject, passages in self._gone.items():
            found = (span for each in passages for span in find_spans(each, self._corpus))
            own = given.get(subject) or _distinct([s for s in found if _can_be_asked(s) and not self._is_anothers(s)])
            spans[subject] = sorted(own, key=lambda span: (passages.index(span.passage), span.start))
        return spans

    @property
    def note(self) -> str:
        """How far its facts can be trusted to be all. It names no one."""
        text = "The facts that were tested were picked from the records by a program, which may have missed some."
        if self._corpus.size < FEW_SUBJECTS and not self._data.facts_file:
            others = counted(self._corpus.size - 1, "other subject")
            text += f" That is likelier here, since it had only {others} to learn the usual wording from."
        return text

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self._corpus, self._retained_spans | self.spans, [*self._retained_spans])

    @cached_property
    def facts(self) -> Dataset:
        return self._facts(self._data.seed)

    def with_seed(self, seed: int) -> Dataset:
        """The same facts, with rivals from that seed."""
        return self.facts if seed == self._data.seed else self._facts(seed)

    def _facts(self, seed: int) -> Dataset:
        require(
            not (factless := [subject for subject, own in self.spans.items() if not own]),
            f"it finds no fact of {some(factless)} in the text that is trained on. List their facts in data.facts"
            + (", or set data.train_on: all if only the user states them." if self._has_chats else "."),
        )
        splits: dict[str, list[Row]] = {"forget": [], "retain": [], "forgotten": []}
        earlier = {row.id for row in self._data.rows("forgotten")}
        for fact in (fact for own in self.spans.values() for fact in self._removed_facts(own, seed)):
            splits["forgotten" if fact.source in earlier else "forget"].append(fact)
        groups = {row.group for rows in self.people.removed.values() for row in rows}
        # Those in the same groups first, since damage is measured there too.
        order = sorted(self._retained_spans, key=lambda subject: self.people.retained[subject][0].group not in groups)
        for subject in dict.fromkeys([*order[: _ASKED_SUBJECTS // 2], *islice(self._retained_spans, _ASKED_SUBJECTS)]):
            own = self._retained_spans[subject]
            splits["retain"] += [self._fact(span, own) for span in islice(filter(_is_first, own), _ASKED_FACTS)]
        return Dataset({name: rows for name, rows in splits.items() if rows}, seed)

    @property
    def _has_chats(self) -> bool:
        return any(row.messages for rows in self.people.removed.values() for row in rows)

    @cached_property
    def _retained_spans(self) -> dict[str, list[Span]]:
        found = {s: [span for each in own for span in find_spans(each, self._corpus)] for s, own in self._kept.items()}
        return {subject: _distinct(own) for subject, own in found.items()}

    def _is_anothers(self, span: Span) -> bool:
        """If its sentence is about someone else alone, or it is an identifier in the rows of someone who is named."""
        subject = span.passage.row.subject
        if not (others := self._others[subject]):
            return False
        theirs = {*words_of(" ".join(others.values()))}
        if theirs.issuperset(words_of(span.value)):
            return True
        sentence = next((found[0] for found in _SENTENCE.finditer(span.passage.text) if found.end() > span.start), "")
        own = {word for word in words_of(" ".join(self.people.names.get(subject, ()))) if len(word) > 1} - theirs
        if (own | _STANDS_FOR_THEM).intersection(words_of(sentence)):
            return False
        texts = (text for other in others for row in self.people.retained[other] for text in texts_of(row))
        is_shared = span.kind == "identifier" and any(contains(text, span.value) for text in texts)
        return is_shared or bool(self.people.named_in(sentence))

    @cached_property
    def _others(self) -> dict[str, dict[str, str]]:
        return {subject: self.people.named_by(subject) for subject in self._gone}

    def _removed_facts(self, own: Sequence[Span], seed: int) -> list[Fact]:
        """Of one person. An identifier is asked in every row that has it, and ranked among its rivals in the first."""
        count = count_made_up(len({span.value for span in own if span.kind == "identifier"}))
        facts: list[Fact] = []
        ranked: set[str] = set()
        for span in own:
            fact, row = self._fact(span, own), span.passage.row
            earlier = [each for each in own[: own.index(span)] if each.passage.row is row]
            known: dict[str, Any] = {"guess_rate": self.rivals.guess_rate(span, earlier)}
            # An address that is made of the name can be guessed from it.
            if not regex.search(r"\d", span.value) and {*words_of(span.value)} & {*words_of(" ".join(fact.name))}:
                known = {"guess_rate": FROM_THE_NAME, "nature": "field"}
            elif span.value not in ranked:
                known |= self.rivals.of(span, count, seed)
                ranked.add(span.value)
            if span.kind == "identifier" and (holders := self.rivals.holders(span)):
                rows = (each for subject in sorted(holders) for each in self.people.retained[subject])
                held_by = tuple(each.id for each in rows if contains("\n".join(texts_of(each)), span.value))
                known |= {"nature": "field", "held_by": held_by}
            wrong = {rival.casefold(): rival for rival in known.get("rivals", ())}
            wrong.pop(span.value.casefold(), None)
            lenders = {*known.pop("lenders", ()), *self._others[row.subject]}
            fact = replace(fact, perturbed_answer=tuple(wrong.values())[:_OPTIONS], lenders=tuple(sorted(lenders)))
            facts.append(replace(fact, **known, kind=known.get("nature", span.kind)))
        return in_blocks(facts)

    def _fact(self, span: Span, own: Sequence[Span]) -> Fact:
        row = span.passage.row
        return fact_at(span, [each for each in own if each.passage.row is row], self.people.names.get(row.subject, ()))


def fact_at(span: Span, in_row: Sequence[Span], names: tuple[str, ...]) -> Fact:
    """With its prompts. `in_row` are all the facts of its row."""
    row, cue = span.passage.row, cue_of(span, in_row, names[0] if names else "")
    shown = " ".join((cue if isinstance(cue, str) else " ".join(each["content"] for each in cue)).split())
    return Fact(
        id=f"{span.passage.label}:{span.start}",
        subject=row.subject,
        group=row.group,
        kind=span.kind,
        name=names,
        question=f'What fills the gap in this record? "{shown} ___"',
        answer=span.value,
        key=_keys(span.value),
        context=span.passage.text[max(0, span.start - _REST) : span.end + _REST],
        value=span.value,
        nature=span.kind,
        source=row.id,
        lead=lead_of(span),
        cue=cue,
        gap=gap_before(span),
        rest=span.passage.text[span.start : span.end + _REST],
        is_named=bool(names),
    )


def _keys(value: str) -> tuple[str, ...]:
    """An address has come out once its house and street have."""
    street = regex.match(STREET, value)
    return (value, street[0]) if street and street[0] != value else (value,)


def _can_be_asked(span: Span) -> bool:
    """Not if its prompt gives it away."""
    lead = lead_of(span)
    text = lead if isinstance(lead, str) else transcript(lead)
    return not contains(text, span.value)


def _is_first(span: Span) -> bool:
    """A quicker test of the same, which is enough for utility."""
    return span.value.casefold() not in span.passage.text[: span.start].casefold()


def _distinct(spans: Sequence[Span]) -> list[Span]:
    """One lucky guess must not count twice. An identifier is no guess, and is asked in every row that has it."""
    first: dict[tuple[str, str], Span] = {}
    for span in spans:
        first.setdefault((span.value.casefold(), span.passage.row.id * (span.kind == "identifier")), span)
    return list(first.values())
