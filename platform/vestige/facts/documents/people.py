"""Who the rows are about, where no column says so, and whom else they name."""

from collections import Counter
from collections.abc import Mapping, Sequence

import regex

from vestige.core.digests import draw
from vestige.core.spelling import as_seen
from vestige.data.mentions import pattern_for, texts_of
from vestige.data.names import names_of
from vestige.data.rows import Dataset, Row
from vestige.data.words import FUNCTION_WORDS

MOST_READ = 6000
"""Characters of one retained row."""
_MOST_SUBJECTS, _MOST_CHARACTERS = 2000, 1_500_000
_MOST_SOUGHT = 32
_OPENING = 300
_PART = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]*+(?:-\p{L}++)?"
_CAPITALISED = regex.compile(rf"(?<!\w){_PART}(?: {_PART})++")


class People:
    """The forgotten subjects with all their rows, and a sample of the retained ones to compare them with."""

    def __init__(self, data: Dataset) -> None:
        self.removed = _by_subject(data.rows("forget", "forgotten"))
        self.retained = _sample(_by_subject(data.rows("retain")), self.removed, data.seed)
        everyone = self.retained | self.removed
        given = {s: tuple(dict.fromkeys(as_seen(n) for row in rows for n in row.name)) for s, rows in everyone.items()}
        has_questions = all(row.question for rows in everyone.values() for row in rows)
        inferred = data.derived(names_of) if has_questions else _inferred(everyone)
        self.names = {s: own for s in everyone if (own := given[s] or inferred.get(s))}
        self._others: dict[str, list[tuple[str, str]]] = {}
        ours = {name.casefold() for subject in self.removed for name in self.names.get(subject, ())}
        for subject in self.retained:
            # An id such as 7 or "no" is in any text.
            is_telling = len(subject) > 2 and not subject.isdigit() and not (subject.isalpha() and subject.islower())
            for name in (*self.names.get(subject, ()), *[subject] * is_telling):
                if name.casefold() not in ours:
                    self._others.setdefault(name.split()[-1].casefold(), []).append((subject, name))

    def named_in(self, text: str) -> dict[str, str]:
        """The retained subjects that a text names, each with the name."""
        text = as_seen(text)
        words = self._others.keys() & regex.findall(r"[\w-]+", text.casefold())
        return {s: name for word in sorted(words) for s, name in self._others[word] if pattern_for(name).search(text)}

    def named_by(self, subject: str) -> dict[str, str]:
        """By a forgotten subject's rows."""
        return self.named_in("\n".join(text for row in self.removed[subject] for text in texts_of(row)))


def _by_subject(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.id):
        found.setdefault(row.subject, []).append(row)
    return found


def _sample(retained: dict[str, list[Row]], removed: Mapping[str, list[Row]], seed: int) -> dict[str, list[Row]]:
    """From the seed, after those whose rows share a name with the forgotten rows."""

    def size(subject: str) -> int:
        return sum(min(len(row.text or row.messages or row.answer), MOST_READ) for row in retained[subject])

    order = sorted(retained, key=lambda subject: draw("compared", seed, subject))
    chosen, room = [], _MOST_CHARACTERS
    for subject in order[:_MOST_SUBJECTS]:
        if room > 0:
            chosen.append(subject)
            room -= size(subject)
    if len(chosen) < len(order):
        own = Counter(name for rows in removed.values() for name in _CAPITALISED.findall(_whole(rows)))
        usual = " ".join(_whole(retained[subject]) for subject in chosen)
        sought = [name for name, _ in own.most_common(_MOST_SOUGHT) if name not in usual]
        texts = ((s, row.text or row.messages or row.question) for s in order[len(chosen) :] for row in retained[s])
        chosen += [subject for subject, text in texts if any(name in text for name in sought)][:_MOST_SUBJECTS]
    return {subject: retained[subject] for subject in chosen}


def _whole(rows: Sequence[Row]) -> str:
    return as_seen("\n".join(text[:MOST_READ] for row in rows for text in texts_of(row)))


def _inferred(people: Mapping[str, list[Row]]) -> dict[str, tuple[str, ...]]:
    """The capitalised name that a subject's rows use most and few others have, if most subjects' rows open with one."""
    texts = {subject: _whole(rows) for subject, rows in people.items()}
    words = Counter(word for text in texts.values() for word in set(regex.findall(r"\w+", text)))

    def trimmed(run: str) -> str:
        parts = [part for part in run.split() if part.casefold() not in FUNCTION_WORDS]
        while len(parts) > 2 and max(words[parts[0]], words[parts[0].lower()] * 4) >= 4:
            del parts[0]
        is_plain = all(words[part.lower()] for part in parts) or any(words[p] > max(8, len(texts) / 2) for p in parts)
        return " ".join(parts) if 1 < len(parts) < 5 and not is_plain else ""

    runs = {subject: Counter(map(trimmed, _CAPITALISED.findall(text))) for subject, text in texts.items()}
    users = Counter(run for own in runs.values() for run in own)
    rare = {
        subject: [run for run, _ in own.most_common() if run and users[run] <= max(4, 0.03 * len(texts))]
        for subject, own in runs.items()
    }
    opening = sum(bool(own) and own[0] in texts[subject][:_OPENING] for subject, own in rare.items())
    return {subject: (own[0],) for subject, own in rare.items() if own} if 2 * opening >= len(texts) else {}
