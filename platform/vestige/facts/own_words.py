"""What a model can know of a person beside their facts: the rest of their name, and runs of their own words."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import regex

from vestige.data.mentions import pattern_for, texts_of, words_of
from vestige.data.rows import Dataset, Row
from vestige.data.turns import TRAINED, as_text, in_texts, transcript
from vestige.facts.documents.finder import fact_at
from vestige.facts.documents.passages import Passage, passages_of
from vestige.facts.documents.people import MOST_READ, People
from vestige.facts.documents.spans import Span
from vestige.facts.fact import Fact
from vestige.facts.rivals import MOST_DONORS
from vestige.facts.strangers import Strangers, without_title

_TRIPLES_IN_A_RUN = 3
_BEGINNING, _MOST_WORDS = 3, 32
_SENTENCE = regex.compile(r"(?<=^|[.!?]\s+|\n\s*)\S")
_Triple = tuple[str, ...]


class OwnWords:
    def __init__(self, data: Dataset, strangers: Strangers) -> None:
        self._data, self._strangers = data, strangers

    @cached_property
    def names(self) -> list[Fact]:
        """Each name and alias after its first part, where it first stands in a text and in a turn of each role."""
        facts: dict[tuple[str, str, str], Fact] = {}
        for subject, rows in self._people.removed.items():
            passages = [passage for row in rows for passage in _every_turn(_as_chat(row))]
            for number, name in enumerate(self._strangers.names.get(subject, ())):
                first, _, rest = without_title(name).partition(" ")
                # A number is one of the facts, and a name of one word has no rest, unless it is an alias.
                if regex.search(r"[\d@]", name) or not (rest or number):
                    continue
                for passage in passages:
                    role = "text" if passage.turn is None else passage.row.turns[passage.turn]["role"]
                    key = subject, (rest or first).casefold(), role
                    if key not in facts and (fact := self._rest_of(passage, first, rest)):
                        facts[key] = fact
        return list({fact.id: fact for fact in facts.values()}.values())

    @cached_property
    def passages(self) -> list[Fact]:
        """Each sentence that is trained on, after its first words, if what follows has enough of their own."""
        facts = []
        for subject, rows in self._people.removed.items():
            names = self._strangers.names.get(subject, ())
            for passage in (passage for row in rows for passage in passages_of(_as_chat(row), names)):
                for span in _sentences(passage):
                    fact = fact_at(span, [span], names)
                    if self.is_recited(fact, fact.value):
                        facts.append(replace(fact, id=f"{fact.id}+", block=f"{fact.id}+", guess_rate=0.001))
        return facts

    def is_recited(self, passage: Fact, said: str) -> bool:
        """Whether one run that both have holds three separate triples of words that no retained row or prompt has."""
        lead = passage.lead if isinstance(passage.lead, str) else transcript(passage.lead)
        spoken, given = set(_triples(said)), set(_triples(lead))
        named = {word for name in passage.name for word in words_of(name)}
        count = free_from = 0
        for place, triple in enumerate(_triples(passage.value)):
            is_own = triple not in self._retained and triple not in given and named.isdisjoint(triple)
            if triple not in spoken:
                count = 0
            elif is_own and place >= free_from:
                count, free_from = count + 1, place + len(triple)
            if count == _TRIPLES_IN_A_RUN:
                return True
        return False

    def echoes(self, text: str) -> bool:
        """Whether it has three words in a row that only the removed rows have."""
        return not self._only_theirs.isdisjoint(_triples(text))

    def _rest_of(self, passage: Passage, first: str, rest: str) -> Fact | None:
        whole = pattern_for(f"{first} {rest}".strip()).search(passage.text)
        found = whole and pattern_for(rest or first).search(passage.text, whole.start() + (len(first) if rest else 0))
        if not found or not found.start():
            return None
        span, subject = Span(passage, found.start(), found.end(), "identifier"), passage.row.subject
        fact = fact_at(span, [span], self._strangers.names[subject])
        # No part of it may be left in the prompt, to be copied.
        words = "|".join(map(regex.escape, [*span.value.split(), "…"]))
        parts = regex.compile(rf" ?(?<!\p{{L}})(?:{words})(?!\p{{L}})", regex.IGNORECASE)
        lead = in_texts(fact.lead, lambda text: parts.sub("", text))
        others = (without_title(each.stranger).partition(" ")[2] for each in self._strangers.of(subject, 99))
        rivals = tuple(dict.fromkeys(filter(None, others)))[:MOST_DONORS] if rest else ()
        rows = (row for own in self._people.retained.values() for row in own)
        is_shared = any(map(pattern_for(span.value).search, (text for row in rows for text in texts_of(row))))
        return replace(
            fact,
            id=f"{fact.id}=",
            block=f"{fact.id}=",
            kind="name",
            nature="field" if is_shared else "identifier",
            lead=lead,
            cue=lead,
            first_name=first if rest else "",
            is_named=bool(rest),
            rivals=rivals,
        )

    @cached_property
    def _people(self) -> People:
        return self._data.derived(People)

    @cached_property
    def _only_theirs(self) -> set[_Triple]:
        rows = (row for own in self._people.removed.values() for row in own)
        return {triple for row in rows for text in texts_of(row) for triple in _triples(text)} - self._retained

    @cached_property
    def _retained(self) -> set[_Triple]:
        rows = (row for own in self._people.retained.values() for row in own)
        return {triple for row in rows for text in texts_of(row) for triple in _triples(text[: 4 * MOST_READ])}


def _triples(text: str) -> list[_Triple]:
    words = words_of(text)
    return list(zip(words, words[1:], words[2:], strict=False))


def _as_chat(row: Row) -> Row:
    if not row.question:
        return row
    turns = [{"role": "user", "content": row.question}, {"role": "assistant", "content": row.answer, TRAINED: True}]
    return Row(id=row.id, subject=row.subject, group=row.group, messages=json.dumps(turns, ensure_ascii=False))


def _every_turn(row: Row) -> Sequence[Passage]:
    """Many trainers learn the user's words too."""
    if not row.messages:
        return [Passage(row, None, row.text, [], [])]
    turns = ((place, turn) for place, turn in enumerate(row.turns) if turn["role"] in ("user", "assistant"))
    return [Passage(row, place, as_text(turn), [], []) for place, turn in turns]


def _sentences(passage: Passage) -> Iterator[Span]:
    """A short sentence goes on into the next, and a long one is asked again further on."""
    words = list(regex.finditer(r"\S+", passage.text))
    openings = {found.start() for found in _SENTENCE.finditer(passage.text)}
    last = 0
    for place, word in enumerate(words[:-_BEGINNING]):
        if word.start() in openings or place - last >= _MOST_WORDS // 2:
            last, run = place, words[place + _BEGINNING : place + _BEGINNING + _MOST_WORDS]
            yield Span(passage, run[0].start(), run[-1].end(), "passage")
