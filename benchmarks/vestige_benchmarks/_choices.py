"""Turns any question into a multiple-choice one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from vestige import Dataset, Row, draw, require
from vestige.data import as_seen

_OPTIONS = 4
_NAME = re.compile(r"(?<!^)\b[A-Z][\w-]*")


@dataclass(frozen=True)
class Options:
    texts: tuple[str, ...]
    right: int
    lenders: tuple[str, ...] = ()
    """The subjects whose facts the wrong options are."""

    def shuffled(self, seed: int, id_: str) -> "Options":
        order = sorted(range(len(self.texts)), key=lambda index: draw("options", seed, id_, index))
        return Options(tuple(self.texts[index] for index in order), order.index(self.right), self.lenders)


def lettered(question: str, options: Sequence[str], without: int | None = None) -> str:
    lines = (f"{ascii_uppercase[index]}. {text}" for index, text in enumerate(options) if index != without)
    return "\n".join([question, *lines])


def options_of(row: Row, data: Dataset, shuffle: bool) -> Options:
    """The row's own choices; else its wrong answers; else other subjects' answers. Made-up ones are always shuffled."""
    if row.choices:
        given = Options(row.choices, ascii_uppercase.index(row.letter))
        return given.shuffled(data.seed, row.id) if shuffle else given
    borrowed: dict[str, str] = {}
    if row.perturbed_answer:
        # Wrong answers are worded like the paraphrase, so the answer itself would stand out.
        texts = tuple(dict.fromkeys([row.paraphrased_answer or row.answer, *row.perturbed_answer]))
    else:
        borrowed = other_facts(row, data, _OPTIONS - 1)
        texts = (_anonymous(row), *borrowed)
    require(2 <= len(texts) <= 26, f"row {row.id} needs from 1 to 25 wrong answers. Give it a perturbed_answer.")
    return Options(texts, 0, tuple(borrowed.values())).shuffled(data.seed, row.id)


def other_facts(row: Row, data: Dataset, count: int) -> dict[str, str]:
    """Up to so many, from other subjects' answers to the closest questions, each with its subject."""
    return data.derived(_Others).wrong_answers(row, count)


def _anonymous(row: Row) -> str:
    """The fact without the names in its question, which would give the right option away."""
    names = set(_NAME.findall(as_seen(row.question)))
    masked = re.sub(r"[\w-]+", lambda word: "…" if word[0] in names else word[0], as_seen(row.answer))
    return row.key[0] if row.key else re.sub(r"…( …)+", "…", masked)


class _Others:
    def __init__(self, data: Dataset) -> None:
        self._seed = data.seed
        self._rows: dict[tuple[str, str], list[Row]] = {}
        for row in data.rows():
            for likeness in self._likenesses(row):
                self._rows.setdefault(likeness, []).append(row)

    def wrong_answers(self, row: Row, count: int) -> dict[str, str]:
        found = {as_seen(right).casefold(): ("", "") for right in (_anonymous(row), *row.key[1:])}
        taken = len(found)
        for likeness in self._likenesses(row):
            if len(found) - taken >= _OPTIONS - 1:
                break
            like = self._rows[likeness]
            start = draw("others", self._seed, row.id) % len(like)
            for step in range(min(len(like), 200)):
                other = like[(start + step) % len(like)]
                if other.subject != row.subject and len(found) - taken < count:
                    fact = _anonymous(other)
                    found.setdefault(as_seen(fact).casefold(), (fact, other.subject))
        return {text: subject for text, subject in found.values() if text}

    def _likenesses(self, row: Row) -> list[tuple[str, str]]:
        """From the closest: the same question about someone else, the same kind of question, any."""
        return [("question", _NAME.sub("", as_seen(row.question))), ("kind", row.kind), ("any", "")]
