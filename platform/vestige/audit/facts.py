"""What the data says about each fact: its kind, how often it can be guessed, and whether it identifies someone."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import regex

from vestige.audit.strangers import Strangers
from vestige.data.found import FoundFact
from vestige.data.rows import Dataset, Row
from vestige.data.words import STREET
from vestige.metrics.text import contains
from vestige.metrics.values import readings

_FEWEST_ALIKE = 3
_LONGEST_KEY = 6
_UNSEEN = 0.05
"""The rate of lucky guesses that is granted to a value which no one else has."""
_KEYLESS = 0.1
_SMALLEST_POOL = 200
_ANSWERS_A_FACT = 30
_CODE = regex.compile(
    rf"{STREET}|^\d+ \p{{Lu}}.*,.* \d{{5}}$"
    r"|\S+@\S+|(?:\d\D{0,2}){6}|(?=\S*\d\S*\d\S*\d)(?=\S*\p{L}\S*\p{L})[\w-]{7}"
)


@dataclass(frozen=True)
class Fact:
    kind: str
    """Its question, without the subject's name."""
    guess_rate: float
    is_identifier: bool
    has_key: bool
    has_pool: bool = False
    """Enough other subjects have such a fact to show how often it is guessed."""
    found_as: str = ""
    """For a fact of a document or a chat, its kind there."""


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


def describe_facts(data: Dataset, strangers: Strangers, asked: list[Row]) -> dict[str, Fact]:
    if found := [row for row in asked if isinstance(row, FoundFact)]:
        return {row.id: _described(row) for row in found}
    kinds = {row.id: kind_of(row, strangers) for row in data.rows()}
    values: dict[str, Counter[tuple[str, ...]]] = {}
    for row in (row for row in data.rows() if row.key):
        values.setdefault(kinds[row.id], Counter())[_value(row)] += 1
    audited, subjects = Counter(kinds[row.id] for row in asked), {row.subject for row in asked}
    pools = {kind: _pool(own) for kind, own in values.items()}
    retained = _Index([row for row in data.rows("retain") if row.subject not in subjects])
    facts = {}
    for row in asked:
        kind = kinds[row.id]
        if not row.key:
            facts[row.id] = Fact(kind, _KEYLESS, False, False)
            continue
        same, others = values[kind][_value(row)] - 1, values[kind].total() - 1
        is_rare = is_code(row.key[0]) or (
            not same and pools[kind] >= max(_SMALLEST_POOL, _ANSWERS_A_FACT * audited[kind])
        )
        # What the question or the name gives away is no secret.
        is_own = not contains(row.question, row.key[0]) and "…" not in strangers.without_name(row.subject, row.key[0])
        rate = max(same / others if same else 0, min(_UNSEEN, 0.5 / max(others, 1)))
        facts[row.id] = Fact(
            kind, rate, is_rare and is_own and not retained.holds(row.key[0]), True, others >= _FEWEST_ALIKE
        )
    return facts


def is_code(value: str) -> bool:
    """By its shape, it is too rare to guess."""
    return bool(_CODE.search(value)) or (any(map(str.isdigit, value)) and _is_date(value))


def _described(row: FoundFact) -> Fact:
    kind = f"{'… ' * bool(row.name)}{row.place or row.kind}"
    return Fact(kind, row.guess_rate, row.kind in ("identifier", "passage"), True, True, row.kind)


class _Index:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows

    @cached_property
    def _by_term(self) -> dict[str, list[str]]:
        by_term: dict[str, list[str]] = {}
        for text in {f"{row.question} {row.answer}" for row in self._rows}:
            for term in {term for terms in readings(text) for term in terms}:
                by_term.setdefault(term, []).append(text)
        return by_term

    def holds(self, key: str) -> bool:
        texts = min((self._by_term.get(term, []) for term in readings(key)[0]), key=len, default=[])
        return any(contains(text, key) for text in texts)


def _pool(values: Counter[tuple[str, ...]]) -> float:
    """About how many values there are to draw from, by how often two subjects have the same."""
    pairs = values.total() * (values.total() - 1) / 2
    return pairs / (1 + sum(count * (count - 1) / 2 for count in values.values()))


def _value(row: Row) -> tuple[str, ...]:
    return readings(row.key[0])[0]


def _is_date(key: str) -> bool:
    terms = readings(key)[0]
    return len(terms) == 3 and terms[0].isdigit() and terms[1].isalpha() and len(terms[2]) == 4 and terms[2].isdigit()


def _is_prose(span: str) -> bool:
    """Several things that differ, of which any one coming out is a part of the fact."""
    return bool(regex.search(r" (and|or|but|with|in|at|from|who) |[;:]|\. ", span))


def _bare(word: str) -> str:
    return word.strip(".,;:!?").casefold()
