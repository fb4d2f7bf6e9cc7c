"""What the user says of the rows that may or may not be a person's."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vestige.core.errors import counted, require, some
from vestige.data.mentions import words_of
from vestige.data.rows import Row

EVERY = "all"
WHOLE_NAME = "the name"
"""The rule of a row that only its id can leave, since a doubtful row may have the same spelling."""
NAMESAKE = "a namesake with another year of birth, in the row of someone else"
"""The rule of a row that is left and counted, unless the user takes it by its id or spelling."""
_MOST_SHOWN = 20


class Find(NamedTuple):
    """A row, with why it may be a subject's."""

    row: Row
    subject: str
    rule: str
    spelling: str
    is_sure: bool = False

    @property
    def place(self) -> str:
        return self.row.origin or f"row {self.row.id}"

    def describe(self) -> dict[str, str]:
        return {"id": self.row.id, "place": self.place, "rule": self.rule, "spelling": self.spelling}


class Answers:
    """`data.take` and `data.leave`. Each entry is a row's id, a spelling, or `all` for whatever is still in doubt."""

    def __init__(self, take: Sequence[str], leave: Sequence[str]) -> None:
        both = [entry for entry in take if entry in leave]
        require(not both, f"data.take and data.leave both list {some(both)}. Keep it in one.")
        self._entries = dict.fromkeys(take, True) | dict.fromkeys(leave, False)
        self._by_words = {tuple(words_of(entry)): entry for entry in self._entries}
        self._used: Counter[str | None] = Counter()
        self.left: dict[str, Find] = {}
        """By id, the rows that stay although they were found."""

    def takes(self, find: Find) -> bool | None:
        """Whether the row is the subject's, or None if only the user could say and has not."""
        alike = self._by_words.get(tuple(words_of(find.spelling))) if self._entries else None
        is_open = not find.is_sure and find.rule != NAMESAKE
        entries = [find.row.id, find.spelling, alike, EVERY if is_open else None]
        if find.is_sure and find.rule == WHOLE_NAME:
            entries = [find.row.id, *(each for each in entries if each and self._entries.get(each))]
        entry = next((each for each in entries if each in self._entries), None)
        if entry is None and is_open:
            return None
        takes = find.is_sure if entry is None else self._entries[entry]
        self._used[entry] += 1
        if not takes:
            self.left.setdefault(find.row.id, find)
        return takes

    def require_used(self) -> None:
        unused = [repr(entry) for entry, takes in self._entries.items() if takes and not self._used[entry]]
        require(
            unused in ([], [repr(EVERY)]),
            f"data.take: no row was found by {some(unused)}. Give a spelling or an id that `vestige check` shows.",
        )


def question_about(finds: Sequence[Find]) -> str:
    """The message that lists doubtful rows by their spelling, and says how to answer."""
    alike: dict[tuple[str, str], list[Find]] = {}
    for find in finds:
        alike.setdefault((find.spelling, find.rule), []).append(find)
    lines = [f"{counted(len({find.row.id for find in finds}), 'retained row')} may belong to someone who is forgotten:"]
    for (spelling, rule), own in list(alike.items())[:_MOST_SHOWN]:
        places = (f"{find.row.origin} (id {find.row.id})" if find.row.origin else find.place for find in own)
        lines.append(f"  '{spelling}', {rule}: {some(places, 3)}")
    if len(alike) > _MOST_SHOWN:
        lines.append(f"  and {counted(len(alike) - _MOST_SHOWN, 'more spelling')}")
    lines.append(
        "Give each spelling or id to --take if it is theirs, or to --leave if it is not. "
        f"In a job, list them in data.take or data.leave. '{EVERY}' answers for the rest."
    )
    return "\n".join(lines)
