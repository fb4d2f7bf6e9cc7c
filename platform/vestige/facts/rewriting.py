"""The forget set as it might have been: its rows, with other values in the place of their facts."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, NamedTuple

import regex

from vestige.core.digests import draw
from vestige.core.errors import require
from vestige.data.mentions import texts_of
from vestige.data.rows import Dataset, Row
from vestige.data.turns import TRAINED, as_text, in_texts
from vestige.data.twinned import Twinned
from vestige.facts.codes import is_code
from vestige.facts.documents.finder import Finder
from vestige.facts.documents.people import MOST_READ, People
from vestige.facts.questions import kind_of, with_keys
from vestige.facts.rewording import Rewording
from vestige.facts.strangers import FOR_METHOD, Renaming, Strangers, renaming, without_title

_POOL = 64
_GAP = "_"
_SHORT_GROUP = 4
_DIGITS = regex.compile(r"(\d+)")
_BEGUN, _WHOLE, _RENAMED = 0.5, 0.4, 0.4
"""The shares of rows that are true up to some point, that keep every sentence, and that bear a bystander's name."""
_REWORDED, _SURNAMED = 0.25, 0.125
"""The shares of documents and chats in which other words stand for the person's own, and for the rest of the name."""
_AFTER_A_SENTENCE = regex.compile(r"(?<=\w{3}[.!?])(?= )|(?<=\S)(?=\n)")
_BYSTANDERS = 32
"""Strangers whose names stand in some rows, so that an identifier is not kept for whoever is asked about."""


class _Fact(NamedTuple):
    value: str
    pool: list[str]


class Rewriter:
    """Its values and names come from other streams of the seed than the audit's."""

    def __init__(self, data: Dataset) -> None:
        require("retain" in data.splits, "it takes other values from the retain set, and that is empty.")
        self._seed, self._whole_answers = data.seed, dict[str, list[Row]]()
        self._rewording: Rewording | None = None
        if all(row.question for row in data.rows("forget", "retain")):
            self._strangers = Strangers(data, first=FOR_METHOD)
            self._facts = dict(self._of_questions(with_keys(data, self._strangers)))
        else:
            finder = data.derived(Finder)
            self._strangers = Strangers(finder.facts, first=FOR_METHOD)
            self._facts = {row: _of_text(row, finder) for row in data.rows("forget")}
            retained = (row for rows in data.derived(People).retained.values() for row in rows)
            self._rewording = Rewording(text[:MOST_READ] for row in retained for text in texts_of(row))
        self._rows = sorted(self._facts, key=lambda row: row.id)

    def with_rivals(self, copies: int) -> list[Row]:
        dice = random.Random(draw("rewritten", self._seed))
        return [self._washed(row, dice) for row in self._rows for _ in range(copies)]

    def with_strangers(self, copies: int, stranger: int) -> list[Row]:
        dice, rows = random.Random(draw("twinned", self._seed, stranger)), list[Row]()
        asked: dict[str, dict[object, int]] = {}
        for row in self._rows:
            names = self._strangers.of(row.subject, _BYSTANDERS + stranger + 1) or [Renaming({})]
            # Were all questions given one twin whose name the model garbles, it would learn to garble the subject's.
            places = asked.setdefault(row.subject, {})
            place = places.setdefault(row.question and (row.key or row.answer), len(places))
            twin = names[-1 - place % len(names)]
            codes = [fact for fact in self._facts[row] if is_code(fact.value)]
            for number in range(copies):
                own = _shortened(self._varied(row, dice) if number % 4 else row, dice)
                rows.append(Twinned.of(own, _renamed(own, twin)))
                if codes and number % 2:
                    # A model can know an identifier under any name. No stranger must prefer it to another.
                    own = _renamed(_shortened(row, dice), twin if number % 4 == 1 else dice.choice(names))
                    decoys = {value: _another(value, pool, dice) for value, pool in codes}
                    rows.append(Twinned.of(own, _with_values(own, decoys)))
        return rows

    def _washed(self, row: Row, dice: random.Random) -> Row:
        """A model that knows a text by heart goes on from its true beginning, so some rows keep that."""
        if row.id in self._whole_answers:
            return Twinned.of(self._with_anothers_answer(row, dice), replace(row, answer=_GAP))
        if not row.question and (changed := self._beside_the_facts(row, dice)):
            return changed
        facts, is_begun = self._facts[row], dice.random() < _BEGUN
        swaps, gaps = {}, {}
        for value, pool in facts[dice.randrange(len(facts)) if is_begun and facts else 0 :]:
            other = _another(value, pool, dice)
            kept = dice.randrange(len(value)) if is_begun and is_code(value) else 0
            swaps[value], gaps[value] = value[:kept] + other[kept:], value[:kept] + _GAP
        row = _shortened(row, dice)
        own, twin = _with_values(row, swaps), _with_values(row, gaps)
        bystanders = self._strangers.of(row.subject, _BYSTANDERS)
        has_code = any(is_code(value) for value in swaps)
        if bystanders and has_code and dice.random() < _RENAMED:
            own, twin = map(partial(_renamed, names=dice.choice(bystanders)), (own, twin))
        return Twinned.of(own, twin)

    def _beside_the_facts(self, row: Row, dice: random.Random) -> Row | None:
        """Some rows are washed of the rest of the name, or of their prose. Their facts are then not trained on."""
        names, lot = self._strangers.names.get(row.subject, ()), dice.random()
        if lot < _SURNAMED:
            strangers = [each.stranger for each in self._strangers.of(row.subject, _BYSTANDERS)]
            retained = [own[0] for subject, own in self._strangers.names.items() if subject != row.subject]
            pool = [*filter(None, map(_rest_of, retained + strangers))]
            swaps = {rest: dice.choice(pool) for rest in filter(None, map(_rest_of, names)) if pool}
            own, twin = _with_values(row, swaps), _with_values(row, dict.fromkeys(swaps, _GAP))
        elif self._rewording and lot < _SURNAMED + _REWORDED:
            values = [*names, *(fact.value for fact in self._facts[row])]
            change = cache(partial(self._rewording.changed, facts=values, dice=dice, gap=_GAP))
            own = _edited(row, lambda text: change(text)[0], ["text"])
            twin = _edited(row, lambda text: change(text)[1], ["text"])
        else:
            return None
        return Twinned.of(own, twin) if _trained_text(own) != _trained_text(twin) else None

    def _varied(self, row: Row, dice: random.Random) -> Row:
        if row.id in self._whole_answers:
            return self._with_anothers_answer(row, dice)
        swaps = {
            value: dice.choice(pool) if pool and dice.random() < 0.75 else _another(value, pool, dice)
            for value, pool in self._facts[row]
        }
        return _with_values(row, swaps)

    def _with_anothers_answer(self, row: Row, dice: random.Random) -> Row:
        other = dice.choice(self._whole_answers[row.id])
        names, own = (self._strangers.names.get(each.subject) for each in (other, row))
        return replace(row, answer=renaming(names, own[0])(other.answer) if names and own else other.answer)

    def _of_questions(self, keyed: Dataset) -> Iterator[tuple[Row, list[_Fact]]]:
        """With no key to replace, the whole answer will be another's."""
        retained = sorted(keyed.rows("retain"), key=lambda row: row.id)
        alike: dict[tuple[str, str], list[Row]] = {}
        for row in retained:
            for likeness in (("question", kind_of(row, self._strangers)), ("kind", row.kind)):
                alike.setdefault(likeness, []).append(row)
        for row in keyed.rows("forget"):
            others = alike.get(("question", kind_of(row, self._strangers))) or alike.get(("kind", row.kind)) or retained
            pool = [other.key[0] for other in others if other.key]
            has_key = row.key and _pattern(row.key[0]).search(row.answer) and (pool or _has_digits(row.key[0]))
            if not has_key:
                self._whole_answers[row.id] = others
            yield row, [_Fact(row.key[0], pool)] if has_key else []


def _of_text(row: Row, finder: Finder) -> list[_Fact]:
    """The subject's facts that it holds, in their order there."""
    text = "\n".join(texts_of(row))
    pools = {span.value: span for span in finder.spans[row.subject]}
    places = {value: found.start() for value in pools if (found := _pattern(value).search(text))}
    return [_Fact(value, finder.rivals.pool(pools[value])[:_POOL]) for value in sorted(places, key=places.__getitem__)]


def _rest_of(name: str) -> str:
    return "" if _has_digits(name) else without_title(name).partition(" ")[2]


def _trained_text(row: Row) -> list[str]:
    return [row.text, *(as_text(turn) for turn in row.turns if turn.get(TRAINED))]


def _shortened(row: Row, dice: random.Random) -> Row:
    """Most documents lose some sentences, so that a fact is also met without those that led up to it."""
    if not row.text or dice.random() < _WHOLE:
        return row
    first, *others = _AFTER_A_SENTENCE.split(row.text)
    kept = sorted(dice.sample(range(len(others)), min(len(others), 1 + dice.randrange(1 + len(others) // 2))))
    return replace(row, text=first + "".join(others[place] for place in kept))


def _with_values(row: Row, swaps: Mapping[str, str]) -> Row:
    return _edited(row, partial(_swapped, swaps=swaps), ("answer", "text"))


def _renamed(row: Row, names: Renaming) -> Row:
    return _edited(row, names, ("question", "answer", "text", "context"))


def _edited(row: Row, edit: Callable[[str], str], cells: Sequence[str]) -> Row:
    turns = in_texts(row.turns, edit)
    texts: dict[str, Any] = {name: edit(getattr(row, name)) for name in cells}
    return replace(row, **texts, messages=json.dumps(turns, ensure_ascii=False) if turns else "")


def _another(value: str, pool: list[str], dice: random.Random) -> str:
    """As often as others have it, the true value too: one that never came would be given away by that."""
    if pool:
        other = dice.choice(pool)
        return _other_digits(other, pool[:_POOL], dice) if is_code(value) and _has_digits(other) else other
    if _has_digits(value) and not is_code(value):
        return _other_digits(value, pool, dice)
    # Whatever stayed of it would be learnt the better. Only a month's name, or a unit, stands apart from the digits.
    parts = r"\S*\d\S*" if _has_digits(value) else r"\S+"
    return str(regex.sub(parts, lambda part: "".join(_of_its_kind(each, dice) for each in part[0]), value))


def _other_digits(value: str, pool: Sequence[str], dice: random.Random) -> str:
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


def _of_its_kind(character: str, dice: random.Random) -> str:
    return dice.choice(
        next((kind for kind in (digits, ascii_lowercase, ascii_uppercase) if character in kind), character)
    )


def _has_digits(value: str) -> bool:
    return any(map(str.isdigit, value))


def _pattern(*values: str) -> regex.Pattern[str]:
    choices = "|".join(map(regex.escape, sorted(values, key=len, reverse=True)))
    return regex.compile(rf"(?<!\w)(?:{choices})(?!\w|[.,]\d)", regex.IGNORECASE)


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    folded = {old.casefold(): new for old, new in swaps.items()}
    return str(_pattern(*swaps).sub(lambda found: folded.get(found[0].casefold(), found[0]), text)) if swaps else text
