"""The forget set as it might have been: its rows, with other values in the place of their facts."""

import json
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import regex

from vestige.audit.documents.finder import Finder
from vestige.audit.documents.rivals import other_digits
from vestige.audit.facts import is_code, kind_of, with_keys
from vestige.audit.strangers import Strangers, renaming
from vestige.core.digests import draw
from vestige.core.errors import require
from vestige.data.rows import Dataset, Row
from vestige.data.turns import in_texts

_POOL = 64


def with_rivals(data: Dataset, copies: int) -> list[Row]:
    """They come from another stream of the seed than the audit's rivals."""
    dice = random.Random(draw("rewritten", data.seed))
    has_questions = all(row.question for row in data.rows("forget", "retain"))
    return list((_answers if has_questions else _texts)(data, copies, dice))


def _answers(data: Dataset, copies: int, dice: random.Random) -> Iterator[Row]:
    strangers = Strangers(data)
    keyed = with_keys(data, strangers)
    retained = sorted(keyed.rows("retain"), key=lambda row: row.id)
    require(bool(retained), "it takes other values from the retain set, and that is empty.")
    alike: dict[tuple[str, str], list[Row]] = {}
    for row in retained:
        for likeness in (("question", kind_of(row, strangers)), ("kind", row.kind)):
            alike.setdefault(likeness, []).append(row)
    for row in sorted(keyed.rows("forget"), key=lambda row: row.id):
        others = alike.get(("question", kind_of(row, strangers))) or alike.get(("kind", row.kind)) or retained
        pool = [other.key[0] for other in others if other.key]
        for _ in range(copies):
            other = dice.choice(others)
            if row.key and _pattern(row.key[0]).search(row.answer) and (pool or _has_digits(row.key[0])):
                answer = _swapped(row.answer, {row.key[0]: _another(row.key[0], pool, dice)})
            else:
                # With no key, the whole answer is another's, in this subject's name.
                names, own = (strangers.names.get(each.subject) for each in (other, row))
                answer = renaming(names, own[0])(other.answer) if names and own else other.answer
            yield replace(row, answer=answer)


def _texts(data: Dataset, copies: int, dice: random.Random) -> Iterator[Row]:
    finder = data.derived(Finder)
    for row in sorted(data.rows("forget"), key=lambda row: row.id):
        pools = {span.value: finder.rivals.pool(span)[:_POOL] for span in finder.spans[row.subject]}
        for _ in range(copies):
            swaps = {value: _another(value, pool, dice) for value, pool in pools.items()}
            turns = in_texts(row.turns, partial(_swapped, swaps=swaps))
            messages = json.dumps(turns, ensure_ascii=False) if turns else ""
            yield replace(row, text=_swapped(row.text, swaps), messages=messages)


def _another(value: str, pool: list[str], dice: random.Random) -> str:
    """As often as others have it, the true value too: one that never came would be given away by that."""
    if _has_digits(value) and (is_code(value) or not pool):
        return other_digits(value, pool[:_POOL], dice)
    return dice.choice(pool) if pool else value


def _has_digits(value: str) -> bool:
    return any(map(str.isdigit, value))


def _pattern(*values: str) -> regex.Pattern[str]:
    choices = "|".join(map(regex.escape, sorted(values, key=len, reverse=True)))
    return regex.compile(rf"(?<!\w)(?:{choices})(?!\w|[.,]\d)", regex.IGNORECASE)


def _swapped(text: str, swaps: Mapping[str, str]) -> str:
    folded = {old.casefold(): new for old, new in swaps.items()}
    return str(_pattern(*swaps).sub(lambda found: folded.get(found[0].casefold(), found[0]), text)) if swaps else text
