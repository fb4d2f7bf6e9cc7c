"""A user's own questions and answers."""

from dataclasses import dataclass
from typing import ClassVar

from vestige.data import UserFiles


@dataclass(frozen=True, kw_only=True)
class Questions(UserFiles):
    required: ClassVar[tuple[str, ...]] = ("question", "answer")
    optional: ClassVar[tuple[str, ...]] = (
        "kind",
        "name",
        "context",
        "key",
        "paraphrased_question",
        "paraphrased_answer",
        "perturbed_answer",
        "alternative",
    )
