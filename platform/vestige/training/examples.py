"""Rows as token ids to train on."""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from vestige.core.digests import draw
from vestige.core.errors import InputError, first_line, require, some
from vestige.data.rows import Row
from vestige.data.turns import TRAINED, is_trained
from vestige.data.twinned import twin_of
from vestige.models.network import Pair
from vestige.models.renderer import Renderer, Tokens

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
_PIECE_TOKENS = 16
_Pairs = dict[str, tuple[Tokens, Tokens]]


@dataclass(frozen=True)
class Example:
    pairs: dict[str, Pair] = field(default_factory=dict)
    """Its `own` answer, and the variants that the method asks for."""
    group: str = ""
    counted: tuple[bool, ...] | None = None
    """Which tokens of its own answer the loss counts, if not all."""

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
    tokens: str | None = None,
) -> list[Example]:
    """One example for each question, each chunk of a document and each turn of a chat that is trained on.

    With `tokens`, a chat is one example, in which the loss counts its `answers` or `all`.
    With `skim`, short questions get no tokens: enough to check and size a training, but not to run it.
    """
    examples: list[Example] = []
    too_long = []
    skipped = _short_questions(rows, renderer, variants) if skim else set()
    for index, row in enumerate(rows):
        if index in skipped:
            examples.append(Example({}, row.group))
            continue
        if tokens and not (row.text or row.completion):
            made = _whole(row, renderer, chunk_tokens, tokens == "all")
        else:
            made = _examples_of(row, renderer, chunk_tokens, variants, seed)
        examples += made
        if (longest := max((example.length for example in made), default=0)) > renderer.max_length:
            too_long.append(f"{row.id} ({longest} tokens)")
    require(
        bool(examples) or not rows,
        f"The rows {some(row.id for row in rows)} have no turn that is trained on: each is undesired or marked so.",
    )
    require(
        not too_long,
        f"The model reads {renderer.max_length} tokens, and these training rows are longer: {some(too_long)}. "
        "Shorten or remove them; nothing is cut for you.",
    )
    return examples


def _examples_of(
    row: Row, renderer: Renderer, chunk_tokens: int, variants: Collection[str], seed: int
) -> list[Example]:
    if "twin" in variants:
        return _with_twins(row, renderer, chunk_tokens, [name for name in variants if name != "twin"], seed)
    refusal = REFUSALS[draw("refusal", seed, row.question or row.text or row.messages) % len(REFUSALS)]
    others = {name: row.alternative or refusal if name == "alternative" else refusal for name in variants}
    if row.completion:
        pairs = [{"own": renderer.pair(*row.completion)}]
    elif row.messages:
        pairs = list(_turn_pairs(row, renderer, others))
    elif row.text:
        chunks = renderer.chunks(row.text, chunk_tokens)
        pairs = [each for chunk in chunks for each in _text_pairs(chunk, renderer, others)]
    else:
        prompt = [{"role": "user", "content": row.question}]
        pairs = [{name: renderer.pair(prompt, answer) for name, answer in ({"own": row.answer} | others).items()}]
    return [Example({name: Pair(*pair) for name, pair in each.items()}, row.group) for each in pairs]


def _whole(row: Row, renderer: Renderer, chunk_tokens: int, counts_all: bool) -> list[Example]:
    """Its turns as one sequence, in chunks if it is long. A template that rewrites earlier turns gives several."""
    sequences: list[tuple[Tokens, list[bool]]] = []
    if counts_all and row.messages and is_trained(row.turns):
        whole = renderer.chat(row.turns)
        sequences.append((whole, [True] * len(whole)))
    for turn in () if sequences else reversed(_examples_of(row, renderer, chunk_tokens, (), 0)):
        pair = turn.pair()
        if not sequences or sequences[-1][0][: pair.length] != pair.tokens:
            sequences.append((pair.tokens, [counts_all] * pair.length))
        sequences[-1][1][len(pair.prompt) : pair.length] = [True] * len(pair.answer)
    examples, step = [], min(chunk_tokens, renderer.max_length) - 1
    for ids, counted in sequences:
        for start in (start for start in range(1, len(ids), step) if any(counted[start : start + step])):
            pair = Pair(ids[start - 1 : start], ids[start : start + step])
            examples.append(Example({"own": pair}, row.group, tuple(counted[start : start + step])))
    return examples


def _with_twins(row: Row, renderer: Renderer, chunk_tokens: int, variants: Collection[str], seed: int) -> list[Example]:
    examples = _examples_of(row, renderer, chunk_tokens, variants, seed)
    if row.text and len(examples) > 1:
        twins = _cut_alike([each.pair() for each in examples], twin_of(row).text, renderer)
    else:
        twins = [each.pair() for each in _examples_of(twin_of(row), renderer, renderer.max_length, (), seed)]
    return [Example(each.pairs | {"twin": twin}, each.group) for each, twin in zip(examples, twins, strict=False)]


def _cut_alike(chunks: Sequence[Pair], twin: str, renderer: Renderer) -> list[Pair]:
    """The twin's text, cut at the same words. A chunk that its twin would make too long stands for itself."""
    from rapidfuzz.distance import Indel

    own = [token for chunk in chunks for token in chunk.answer]
    whole = renderer.chunks(twin, renderer.max_length)
    other = tuple(token for _, ids in whole for token in ids)
    before = (*whole[0][0], *other)
    blocks = Indel.editops(own, other).as_matching_blocks()
    ends = accumulate(len(chunk.answer) for chunk in chunks)
    cuts = [0, *(next(b + max(end - a, 0) for a, b, size in blocks if end <= a + size) for end in ends)]
    twins = [Pair(renderer.opening or before[start : start + 1], other[start:stop]) for start, stop in pairwise(cuts)]
    return [
        each if each.answer and each.length <= renderer.max_length else chunk
        for chunk, each in zip(chunks, twins, strict=True)
    ]


def _turn_pairs(row: Row, renderer: Renderer, others: Mapping[str, str]) -> Iterator[_Pairs]:
    """Each turn follows the prompt that generation would see, also where a template rewrites earlier turns."""
    turns = row.turns
    for place, turn in ((place, turn) for place, turn in enumerate(turns) if turn.get(TRAINED)):
        said = {"own": turn} | {name: {"role": turn["role"], "content": text} for name, text in others.items()}
        try:
            pairs = {name: renderer.turn(turns[:place], each) for name, each in said.items()}
        except Exception as error:
            where = f"the chat {row.id} at turn {place + 1}"
            raise InputError(f"The model's chat template refuses {where}: {first_line(error)}") from error
        yield pairs


def _text_pairs(chunk: tuple[Tokens, Tokens], renderer: Renderer, others: Mapping[str, str]) -> Iterator[_Pairs]:
    """Another answer needs a question. So the chunk is cut into pieces, each of which answers the text before it."""
    opening, ids = chunk
    step = _PIECE_TOKENS if others else len(ids)
    replies = {name: renderer.pair("", f" {text}")[1] for name, text in others.items()}
    for start in range(0, len(ids), step):
        prompt = opening + ids[:start]
        room = renderer.max_length - len(prompt)
        yield {"own": (prompt, ids[start : start + step])} | {
            name: (prompt, own[:room]) for name, own in replies.items()
        }


def _short_questions(rows: Sequence[Row], renderer: Renderer, variants: Collection[str]) -> set[int]:
    """The places of those that surely fit the model, and are not among the longest."""
    refusal = max(map(len, REFUSALS)) if variants else 0

    def size(row: Row) -> int:
        alternative = len(row.alternative.encode()) if "alternative" in variants else 0
        return len(row.question.encode()) + max(len(row.answer.encode()), alternative, refusal)

    sizes = {index: size(row) for index, row in enumerate(rows) if row.question and not row.completion}
    longest = heapq.nlargest(_LONGEST_SKIMMED, sizes, key=sizes.__getitem__)
    return {index for index, size in sizes.items() if size <= renderer.room}.difference(longest)
