"""Rows as token ids to train on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vestige.data.rows import Row
from vestige.digests import draw
from vestige.errors import require, some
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


@dataclass(frozen=True)
class Example:
    pairs: dict[str, Pair] = field(default_factory=dict)
    """Its `own` answer, and the variants that the method asks for."""
    group: str = ""

    def pair(self, variant: str = "own") -> Pair:
        return self.pairs[variant]

    @property
    def length(self) -> int:
        return max(pair.length for pair in self.pairs.values())


def render_examples(
    rows: Sequence[Row], renderer: Renderer, chunk_tokens: int, variants: Collection[str] = (), seed: int = 0
) -> list[Example]:
    """One example for each question, and one for each chunk of a document."""
    examples: list[Example] = []
    too_long = []
    for row in rows:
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
