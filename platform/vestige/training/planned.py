"""A training step as a job plans it, and the key under which its checkpoint is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from vestige.core.digests import digest, digest_each
from vestige.core.identity import identity
from vestige.core.sections import to_section
from vestige.data.rows import Row
from vestige.data.turns import REASONING
from vestige.data.twinned import Twinned
from vestige.models.families import has_experts
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.models.spec import ModelSpec
from vestige.training.lineage import Removed
from vestige.training.method import Learn, Method
from vestige.training.settings import TrainSettings

TRAINER_VERSION = 1
"""Raised when the loop gives other weights for the same task."""
CONTEXT = "context"
"""The kind of a document that is a question's context."""


@dataclass(frozen=True, eq=False)
class Training:
    name: str
    start: "ModelSpec | Training"
    method: Method
    settings: TrainSettings
    forget: list[Row]
    """The rows that an epoch passes over; in fine-tuning, those to learn."""
    retain: list[Row]
    seed: int
    removes: Removed
    with_context: bool
    is_attack: bool = False
    """The audit teaches removed rows on purpose."""
    others: "tuple[ModelSpec | Training, ...]" = ()
    """The models whose weights an edit reads."""
    snapshot_every: int | None = None
    watched: Sequence[Row] = ()

    @property
    def root(self) -> ModelSpec:
        """The given model from which this one descends. They share a tokenizer, a shape and their settings."""
        return self.start.root if isinstance(self.start, Training) else self.start

    @property
    def learnt(self) -> list[Row]:
        if self.is_attack:
            return []
        return self.forget if isinstance(self.method, Learn) else self.retain

    @property
    def has_documents(self) -> bool:
        """Of the data's own, which the model may be asked to continue."""
        return any(row.text and row.kind != CONTEXT for row in self.forget)

    def as_asked(self, rows: list[Row]) -> list[Row]:
        return list(map(_with_context, rows)) if self.with_context else rows

    def key(self, start: Model, removed: Removed, others: Sequence[Model] = ()) -> str:
        method = identity(type(self.method)), to_section(self.method)
        lineage = (removed | self.removes).as_json()
        own = start.identity, method, self.settings.identity(), self._rows, self.seed, lineage
        # A LoRA left the experts out at first, and such a checkpoint must not be reused.
        experts = ["experts"] if (lora := self.settings.lora) and not lora.modules and has_experts(start.files) else []
        # Nor one whose documents began with a start token that its prompts lack.
        bare = ["bare"] if self.has_documents and not Renderer.of(start).as_prompted().opening else []
        return digest(TRAINER_VERSION, *own, *(each.identity for each in others), *experts, *bare)

    @cached_property
    def _rows(self) -> list[str]:
        retain = self.retain if self.method.uses_retain else []
        groups = [self.forget, retain, *([list(self.watched)] if self.watched else [])]
        return [digest_each(map(_trained_cells, self.as_asked(rows))) for rows in groups]


ModelSource = ModelSpec | Training


def in_order(rows: Sequence[Row]) -> list[Row]:
    """By content, so that one fine-tuning serves every split of the same rows, in any file order."""
    return sorted(rows, key=lambda row: (row.messages, _trained_cells(row)))


def _with_context(row: Row) -> Row:
    asked = replace(row, question=row.prompt(True))
    return Twinned.of(asked, _with_context(row.twin)) if isinstance(row, Twinned) else asked


def _trained_cells(row: Row) -> tuple[Any, ...]:
    # Empty cells of later releases stay out, so that no stored key changes.
    twin = isinstance(row, Twinned) and digest(_trained_cells(row.twin))
    # Training left the reasoning out at first, and such a checkpoint must not be reused.
    reasons = f'"{REASONING}": ' in row.messages and REASONING
    later = filter(None, [row.messages, row.completion and digest(row.completion), twin, reasons])
    return row.question, row.answer, row.text, row.alternative, row.group, row.listed_as or row.subject, *later
