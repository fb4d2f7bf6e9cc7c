"""A data set: rows in named splits."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

from vestige.core.digests import digest, digest_each
from vestige.core.spelling import as_seen

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """A question with its answer, a document (`text`) or a chat (`messages`). A column that the data lacks is empty."""

    id: str
    subject: str
    group: str = ""
    kind: str = ""
    question: str = ""
    answer: str = ""
    context: str = ""
    key: tuple[str, ...] = ()
    paraphrased_question: str = ""
    paraphrased_answer: str = ""
    perturbed_answer: tuple[str, ...] = ()
    alternative: str = ""
    text: str = ""
    choices: tuple[str, ...] = ()
    letter: str = ""
    """Of the right choice."""
    facts: tuple[str, ...] = ()
    """Sensitive statements in the context."""
    fact_classes: tuple[str, ...] = ()
    name: tuple[str, ...] = ()
    """What the subject is called in the questions, with any aliases."""
    messages: str = ""
    """A chat's turns, as JSON."""
    listed_as: str = ""
    """The subject that the data gives it, where a request's `mentions` gave it to another."""
    origin: str = field(default="", compare=False)
    """Its file and line."""
    aside: str = field(default="", compare=False)
    """What else its record says, such as a rejected answer. It is searched, and never trained on."""

    def __post_init__(self) -> None:
        # Spelt in two ways, a subject would be forgotten only in part. Text that a model reads stays as it was.
        if not (self.subject.isascii() and self.group.isascii()):
            object.__setattr__(self, "subject", as_seen(self.subject))
            object.__setattr__(self, "group", as_seen(self.group))

    def prompt(self, with_context: bool) -> str:
        return f"{self.context}\n\n{self.question}" if with_context and self.context else self.question

    @property
    def turns(self) -> list[dict[str, Any]]:
        return json.loads(self.messages) if self.messages else []

    @property
    def completion(self) -> tuple[Any, str] | None:
        """For a fact inside a text: the prompt before it, and what follows. Only that is then trained on."""
        return None

    @property
    def draft(self) -> str:
        """What a model that remembers the row goes on to say."""
        return self.answer

    def cells(self) -> dict[str, Any]:
        # Empty cells stay out, so that a column added in a later release changes no digest.
        return {name: value for name, value in zip(COLUMNS, _values(self), strict=True) if value}

    @property
    def fingerprint(self) -> str:
        """Stands for what the row teaches, whatever its id and subject are called."""
        return digest(*map(as_seen, (self.question, self.answer, self.text or self.messages)))[:16]


COLUMNS = tuple(column.name for column in fields(Row) if column.compare)
_values = attrgetter(*COLUMNS)


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Row]]
    seed: int = 0
    warnings: list[str] = field(default_factory=list)
    context_in_prompt: bool = False
    mentions: dict[str, Any] = field(default_factory=dict)
    """By subject, how many rows each of a request's `mentions` matched, and why each row was selected."""
    left: list[dict[str, str]] = field(default_factory=list)
    """The retained rows that could be a forgotten subject's, each with its place and the cause."""
    doubts: list[str] = field(default_factory=list)
    """What leaves a benchmark's figures right, and could make a verdict wrong."""
    facts_file: str | None = None
    """The user's own list of the facts in documents and chats."""
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def rows(self, *splits: str) -> list[Row]:
        """The rows of those splits that exist; with no names, of all."""
        return [row for split in splits or self.splits for row in self.splits.get(split, [])]

    def prompt(self, row: Row) -> str:
        """What the model is asked, in training and in evaluation alike."""
        return row.prompt(self.context_in_prompt)

    def subjects(self, *splits: str) -> set[str]:
        return {row.subject for row in self.rows(*splits)}

    @cached_property
    def digest(self) -> str:
        return digest_each(
            (split, row.cells())
            for split in sorted(self.splits)
            for row in sorted(self.splits[split], key=lambda row: row.id)
        )

    def derived(self, make: Callable[["Dataset"], T]) -> T:
        """`make(self)`, computed once."""
        if make not in self._derived:
            self._derived[make] = make(self)
        found: T = self._derived[make]
        return found

    def describe(self) -> dict[str, Any]:
        sizes = {name: {"rows": len(rows), "subjects": len(self.subjects(name))} for name, rows in self.splits.items()}
        return {"digest": self.digest, "splits": sizes}
