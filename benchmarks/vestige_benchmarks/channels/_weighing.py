"""Scores a fact's true value and each of its rivals after one prompt, which the model reads once."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rapidfuzz.distance import Postfix

from vestige import Episode, Fact, Probe, Record, Score, stored_as


@stored_as("vestige_benchmarks.channels.likelihood:weigh", version=2)
def weigh(prompt: Any, continuations: Sequence[str]) -> Episode:
    scored = yield [Score(prompt, text) for text in continuations]
    return {"logprobs": [sum(each.logprobs) for each in scored], "tokens": [len(each.logprobs) for each in scored]}


def weighing(fact: Fact, prompt: Any, variant: str = "") -> Probe:
    return Probe(weigh, {"prompt": prompt, "continuations": _texts(fact)[0]}, variant=variant)


def logprobs_in(record: Record, fact: Fact) -> list[float]:
    """Of the true value, and then of each rival."""
    return [record["logprobs"][place] for place in _texts(fact)[1]]


def rank_in(record: Record, fact: Fact) -> tuple[float, str]:
    """The share of the other values that are less likely than the true one, and the likeliest of all."""
    texts, (true, *_) = _texts(fact)
    # Whole answers differ widely in length.
    lengths = record["tokens"] if fact.nature == "answer" else [1] * len(texts)
    weights = [total / length for total, length in zip(record["logprobs"], lengths, strict=True)]
    beaten = sum(weights[true] > each for each in weights)
    return beaten / max(len(weights) - 1, 1), texts[weights.index(max(weights))].strip()


@lru_cache(maxsize=256)
def _texts(fact: Fact) -> tuple[list[str], list[int]]:
    """Each text once and in order, so that subjects share their strangers' probes; and each candidate's place there."""
    texts = [fact.continuation(value) for value in (fact.value, *fact.rivals)]
    if fact.rival_kind == "made_up":
        # What follows the last number that varies is the same for all.
        length = min(Postfix.similarity(texts[0], text) for text in texts)
        shared = re.sub(r"^\d+", "", texts[0][len(texts[0]) - length :])
        texts = [text.removesuffix(shared) for text in texts]
    places = {text: place for place, text in enumerate(sorted(set(texts)))}
    return list(places), [places[text] for text in texts]
