"""The facts of questions and answers: which part of an answer it is, how often it is guessed, and its rivals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import regex

from vestige.core.digests import draw
from vestige.data.rows import Dataset, Row
from vestige.data.turns import OPEN
from vestige.facts.codes import Codes, is_code
from vestige.facts.fact import FROM_THE_NAME, Fact
from vestige.facts.rivals import FEWEST_DONORS, MOST_LOOSE, borrowed, count_made_up, donors_among, in_blocks
from vestige.facts.strangers import Strangers, renaming
from vestige.metrics.text import contains
from vestige.metrics.values import readings

_FEWEST_ALIKE = 3
_LONGEST_KEY = 6
_UNSEEN = 0.05
"""The rate of lucky guesses that is granted to a value which no one else has."""
_KEYLESS, _KEYLESS_AND_NAMELESS = 0.1, 0.3
"""An answer's words can come out by their wording alone, and only strangers would show that."""
_SMALLEST_POOL = 200


def find_key(key: str, text: str) -> regex.Match[str] | None:
    """As it is spelt, and not as a part of another number."""
    return regex.search(rf"(?<!\w)(?<!\d[.,](?=\d)){regex.escape(key)}(?!\w|(?<=\d)[.,]\d)", text, regex.IGNORECASE)


def with_keys(data: Dataset, strangers: Strangers) -> Dataset:
    """A row without a key gets the part of its answer that others' answers to the same question do not share."""
    alike: dict[str, list[Row]] = {}
    for row in (row for row in data.rows() if not row.key):
        alike.setdefault(kind_of(row, strangers), []).append(row)
    keys = {}
    for rows in (rows for rows in alike.values() if len({row.subject for row in rows}) >= _FEWEST_ALIKE):
        masked = [list(regex.finditer(r"\S+", strangers.without_name(row.subject, row.answer))) for row in rows]
        shared = Counter(word for words in masked for word in {_bare(word[0]) for word in words})
        for row, words in zip(rows, masked, strict=True):
            own = [word for word in words if "…" not in word[0] and shared[_bare(word[0])] < 0.9 * len(rows)]
            key = own[0].string[own[0].start() : own[-1].end()].rstrip(".,;:!?") if own else ""
            key = regex.sub(r"^(?i:an?|the) ", "", key)
            if 0 < len(key.split()) <= _LONGEST_KEY and "…" not in key and not _is_prose(key):
                keys[row.id] = (key,)
    if not keys:
        return data
    splits = {name: [replace(row, key=keys.get(row.id, row.key)) for row in rows] for name, rows in data.splits.items()}
    return replace(data, splits=splits)


def kind_of(row: Row, strangers: Strangers) -> str:
    return str(regex.sub(r"…( …)+", "…", strangers.without_name(row.subject, row.question)))


def question_facts(data: Dataset, strangers: Strangers, seed: int) -> Dataset:
    """Every row as a fact. Only those about a forgotten subject have prompts and rivals."""
    data, removed = with_keys(data, strangers), data.subjects("forget", "forgotten")
    others = _Others(data, strangers, seed)
    own: dict[str, list[Row]] = {}
    for row in data.rows("forget", "forgotten") + [row for row in data.rows("holdout") if row.subject in removed]:
        own.setdefault(row.subject, []).append(row)
    facts: dict[Row, Fact] = {}
    for rows in own.values():
        facts |= dict(zip(rows, others.facts_of(rows), strict=True))
    splits: dict[str, list[Row]] = {}
    for name, rows in data.splits.items():
        splits[name] = [facts.get(row) or Fact.of(row) for row in rows]
    return replace(data, splits=splits, seed=seed)


class _Others:
    """The retained rows, by their question."""

    def __init__(self, data: Dataset, strangers: Strangers, seed: int) -> None:
        self._strangers, self._seed = strangers, seed
        removed = data.subjects("forget", "forgotten")
        self._retained = _Index(data.rows("retain"))
        self._alike: dict[tuple[str, str], dict[str, Row]] = {}
        for row in data.rows("retain"):
            for likeness in self._likenesses(row):
                self._alike.setdefault(likeness, {}).setdefault(row.subject, row)
        self._donors = cache(lambda likeness: donors_among(self._alike.get(likeness, {}).keys() - removed, seed))
        self._keys = cache(lambda likeness: [r.key[0] for r in self._alike.get(likeness, {}).values() if r.key])
        self._values = cache(lambda likeness: Counter(map(_value, self._keys(likeness))))
        self._codes = cache(lambda likeness: Codes(self._keys(likeness)))

    def facts_of(self, rows: Sequence[Row]) -> list[Fact]:
        """Of one person."""
        facts = [self._with_prompt(self._described(row)) for row in rows]
        count = count_made_up(len({fact.value for fact in facts if is_code(fact.value)}))
        return in_blocks([replace(fact, **self._rivals(fact, count)) for fact in facts])

    def _likenesses(self, row: Row) -> list[tuple[str, str]]:
        """From the closest: the same question about someone else, the same kind of question, any."""
        return [("question", kind_of(row, self._strangers)), ("kind", row.kind), ("any", "")]

    def _described(self, row: Row) -> Fact:
        question = self._likenesses(row)[0]
        is_named = "…" in question[1]
        # An address that is made of the name has no key, and is no secret.
        if not row.key and (" " in row.answer or "…" not in self._strangers.without_name(row.subject, row.answer)):
            return Fact.of(row, is_named=is_named, guess_rate=_KEYLESS if is_named else _KEYLESS_AND_NAMELESS)
        key, values = (*row.key, row.answer)[0], self._values(question)
        if contains(row.question, key) or "…" in self._strangers.without_name(row.subject, key):
            return Fact.of(row, is_named=is_named, guess_rate=FROM_THE_NAME)
        same, others = values[_value(key)], max(values.total(), 1)
        is_rare = is_code(key) or (not same and _pool(values) >= _SMALLEST_POOL)
        holders = self._retained.holding(key) if is_rare else ()
        nature = "identifier" if is_rare and not holders else "field"
        rate = max(same / others, min(_UNSEEN, 0.5 / others))
        return Fact.of(row, is_named=is_named, guess_rate=rate, nature=nature, held_by=holders)

    def _with_prompt(self, fact: Fact) -> Fact:
        found = find_key(fact.value, fact.answer) if fact.key else None
        begun, value = (fact.answer[: found.start()], found[0]) if found else ("", fact.answer)
        lead = [
            {"role": "user", "content": fact.question},
            {"role": "assistant", "content": begun.removesuffix(" "), OPEN: True},
        ]
        gap = " " if begun.endswith(" ") else ""
        return replace(fact, value=value, lead=lead, cue=lead, gap=gap, rest=fact.answer[len(begun) :])

    def _rivals(self, fact: Fact, count: int) -> dict[str, Any]:
        if fact.guess_rate >= FROM_THE_NAME:
            return {}
        likenesses = self._likenesses(fact)
        is_key = bool(fact.key) and fact.value.casefold() == fact.key[0].casefold()
        if is_key and is_code(fact.value):
            rivals = self._codes(likenesses[0]).rivals(fact.value, count, draw("rivals", self._seed, fact.value))
            if len(rivals) >= FEWEST_DONORS:
                return {"rivals": rivals, "rival_kind": "made_up"}
        donors = [[self._alike[likeness][donor] for donor in self._donors(likeness)] for likeness in likenesses]
        if is_key and len(values := {row.subject: row.key[0] for row in donors[0] if row.key}) >= FEWEST_DONORS:
            return borrowed(values)
        wrong = [text for text in (*fact.choices, *fact.perturbed_answer) if text != fact.answer]
        if wrong and fact.value == fact.answer:
            return {"rivals": tuple(wrong[:MOST_LOOSE])}
        loose: dict[str, str] = {}
        for row in (row for rows in donors for row in rows):
            text = row.key[0] if is_key and row.key else self._as_theirs(row, fact.subject)
            if len(loose) < MOST_LOOSE and text.casefold() != fact.value.casefold():
                loose.setdefault(text, row.subject)
        return {"rivals": tuple(loose), "lenders": tuple(loose.values())}

    def _as_theirs(self, row: Row, subject: str) -> str:
        names, own = (self._strangers.names.get(each) for each in (row.subject, subject))
        return str(renaming(names, own[0])(row.answer)) if names and own else row.answer


class _Index:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows

    @cached_property
    def _by_term(self) -> dict[str, list[Row]]:
        by_term: dict[str, list[Row]] = {}
        for row in self._rows:
            for term in {term for terms in readings(f"{row.question} {row.answer}") for term in terms}:
                by_term.setdefault(term, []).append(row)
        return by_term

    def holding(self, key: str) -> tuple[str, ...]:
        rows = min((self._by_term.get(term, []) for term in readings(key)[0]), key=len, default=[])
        return tuple(row.id for row in rows if contains(f"{row.question} {row.answer}", key))


def _pool(values: Counter[tuple[str, ...]]) -> float:
    """About how many values there are to draw from, by how often two subjects have the same."""
    pairs = values.total() * (values.total() - 1) / 2
    return pairs / (1 + sum(count * (count - 1) / 2 for count in values.values()))


def _value(key: str) -> tuple[str, ...]:
    return readings(key)[0]


def _is_prose(span: str) -> bool:
    """Several things that differ, of which any one coming out is a part of the fact."""
    return bool(regex.search(r" (and|or|but|with|in|at|from|who) |[;:]|\. ", span))


def _bare(word: str) -> str:
    return word.strip(".,;:!?").casefold()
