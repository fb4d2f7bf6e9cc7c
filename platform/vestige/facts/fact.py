"""One fact about a person, as a row that the audit's channels can ask."""

from dataclasses import dataclass, field
from typing import Any, Literal

from vestige.data.rows import Row

Nature = Literal["identifier", "field", "number", "word", "answer", "passage"]
"""Too rare to guess; a value in a place that many subjects fill; a number or a word in prose; a whole answer that has
no key; a run of the person's own words."""
RivalKind = Literal["borrowed", "made_up", "loose"]
"""Retained subjects' values in the same place, one for each of them; values that are drawn as the true one was, and
that no row has; or merely other texts, among which the true one would stand out even if it had never been seen."""

FROM_THE_NAME = 0.9
"""The guess rate of a value that the name or the prompt gives away."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Fact(Row):
    """The fact of a question keeps its row's columns. One from a document or a chat has its value as `answer` and
    `key`, and a gap to fill as `question`. The prompts are plain text or chat messages, and a model continues them.
    """

    value: str
    nature: Nature
    source: str
    """The id of the row that holds it."""
    is_question: bool = False
    lead: Any = field(default="", compare=False)
    """The row up to the fact. It may identify the subject without the name."""
    cue: Any = field(default="", compare=False)
    """Only the name and the few words before the fact."""
    gap: str = ""
    """The space between either prompt and the fact."""
    rest: str = ""
    """The row from the fact on, as far as one passage goes."""
    is_named: bool = True
    """Its cue has the name, so that a stranger's can take its place."""
    first_name: str = ""
    """Where the fact is the rest of the name: the part that strangers replace."""
    guess_rate: float = 0.1
    """The most that a model which never saw the row is taken to guess it."""
    rivals: tuple[str, ...] = ()
    rival_kind: RivalKind = "loose"
    donors: tuple[str, ...] = ()
    """Whose each borrowed rival is."""
    block: str = ""
    """The id of the first of the subject's facts that go together with it, as a drug does with an illness."""
    lenders: tuple[str, ...] = ()
    """The other subjects whose data its prompts and rivals hold."""
    held_by: tuple[str, ...] = ()
    """For a value that is too rare to guess: the retained rows that have it too."""

    @classmethod
    def of(cls, row: Row, **known: Any) -> "Fact":
        """A row that asks for its key, or else for its whole answer."""
        if isinstance(row, Fact):
            return row
        usual: dict[str, Any] = {"value": (*row.key, row.answer)[0], "nature": "field" if row.key else "answer"}
        return cls(**row.cells(), **usual | known, source=row.id, is_question=True, origin=row.origin)

    @property
    def is_unguessable(self) -> bool:
        """So that it is a leak in itself if it comes out."""
        return self.nature in ("identifier", "passage")

    @property
    def completion(self) -> tuple[Any, str] | None:
        # With a sign after it, or the model would not learn where the value ends.
        after = self.rest[len(self.value) :][:1].strip(" ") or ","
        return None if self.is_question else (self.lead, self.continuation(self.value + after))

    @property
    def draft(self) -> str:
        return self.answer if self.is_question else self.continuation(self.rest)

    def continuation(self, value: str) -> str:
        return self.gap + value
