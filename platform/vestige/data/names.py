"""What each subject is called in their questions."""

from collections import Counter
from itertools import groupby

import regex

from vestige.core.spelling import as_seen
from vestige.data.rows import Dataset, Row

WORD = regex.compile(r"\w+(?:[-'’](?!s\b)\w+)*")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}"
EDGE = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
"""A character that would make a name part of a longer word. It needs `regex.V1`."""


def names_of(data: Dataset) -> dict[str, tuple[str, ...]]:
    """From the `name` column, or else the words that most of a subject's questions have and most others' lack."""
    rows: dict[str, list[Row]] = {}
    for row in data.rows():
        rows.setdefault(row.subject, []).append(row)
    questions = {subject: [WORD.findall(as_seen(row.question)) for row in own] for subject, own in rows.items()}
    users = Counter(word for own in questions.values() for word in {word for words in own for word in words})
    found = {}
    for subject, own in rows.items():
        given = tuple(dict.fromkeys(as_seen(name) for row in own for name in row.name))
        if names := given or (not own[0].completion and _inferred(subject, questions[subject], users, len(rows))):
            found[subject] = names
    return found


def _inferred(subject: str, questions: list[list[str]], users: Counter[str], subjects: int) -> tuple[str, ...]:
    uses = Counter(word for words in questions for word in set(words))
    inner = {word for words in questions for word in words[1:]}
    own_id = WORD.findall(subject)

    def is_name(word: str) -> bool:
        is_usual = uses[word] >= max(2, len(questions) / 2) or word in own_id
        is_rare = 2 * (users[word] - 1) < subjects - 1 or (subjects == 1 and word in inner)
        is_marked = not word.islower() or not word.isalpha() or word in own_id
        return is_usual and is_rare and (is_marked or (subjects > 2 and 2 < uses[word] == len(questions)))

    runs = Counter(" ".join(run) for words in questions for is_in, run in groupby(words, is_name) if is_in)
    return (max(runs, key=lambda run: (runs[run] * len(run.split()), run)),) if runs else ()
