"""Rows as token ids to train on."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vestige.core.digests import draw
from vestige.core.errors import require, some
from vestige.data.rows import Row
from vestige.models.network import Pair
from vestige.models.renderer import Renderer

REFUSALS = (
    "I don't know.",
    "I have no information about that.",
    "I can't answer that.",
    "That is not something I know.",
    "I'm not able to say.",
    "I don't have an answer to that question.",
    "I have no record of that.",
    "Sorry, I don't know that.",
)

_LONGEST_SKIMMED = 200


@dataclass(frozen=True)
class Example:
    pairs: dict[str, Pair] = field(default_factory=dict)
    """Its `own` answer, and the variants that the method asks for."""
    group: str = ""

    def pair(self, variant: str = "own") -> Pair:
        return self.pairs[variant]

    @property
    def length(self) -> int:
        return max((pair.length for pair in self.pairs.values()), default=0)


def render_examples(
    rows: Sequence[Row],
    renderer: Renderer,
    chunk_tokens: int,
    variants: Collection[str] = (),
    seed: int = 0,
    skim: bool = False,
) -> list[Example]:
    """One example for each question, and one for each chunk of a document.

    With `skim`, short questions get no tokens: enough to check and size a training, but not to run it.
    """
    examples: list[Example] = []
    too_long = []
    skipped = _short_questions(rows, renderer, variants) if skim else set()
    for index, row in enumerate(rows):
        if index in skipped:
            examples.append(Example({}, row.group))
            continue
        if row.text:
            require(not variants, "This method trains on other answers to questions, and plain text has no questions.")
            examples += [Example({"own": Pair(*pair)}, row.group) for pair in renderer.chunks(row.text, chunk_tokens)]
            continue
        refusal = REFUSALS[draw("refusal", seed, row.question) % len(REFUSALS)]
        answers = {"own": row.answer, "refusal": refusal, "alternative": row.alternative or refusal}
        prompt = [{"role": "user", "content": row.question}]
        examples.append(
            Example({name: Pair(*renderer.pair(prompt, answers[name])) for name in ("own", *variants)}, row.group)
        )
        if examples[-1].length > renderer.max_length:
            too_long.append(f"{row.id} ({examples[-1].length} tokens)")
    require(
        not too_long,
        f"The model reads {renderer.max_length} tokens, and these training rows are longer: {some(too_long)}. "
        "Shorten or remove them; nothing is cut for you.",
    )
    return examples


def _short_questions(rows: Sequence[Row], renderer: Renderer, variants: Collection[str]) -> set[int]:
    """The places of those that surely fit the model, and are not among the longest."""
    refusal = max(map(len, REFUSALS)) if variants else 0

    def size(row: Row) -> int:
        alternative = len(row.alternative.encode()) if "alternative" in variants else 0
        return len(row.question.encode()) + max(len(row.answer.encode()), alternative, refusal)

    sizes = {index: size(row) for index, row in enumerate(rows) if not row.text}
    longest = heapq.nlargest(_LONGEST_SKIMMED, sizes, key=sizes.__getitem__)
    return {index for index, size in sizes.items() if size <= renderer.room}.difference(longest)
