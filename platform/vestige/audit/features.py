"""Turns observations into the features that the test sums. A feature scores a rival just as it does the true value."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from vestige.audit.channel import DIRECT
from vestige.audit.observations import Observed
from vestige.audit.permutation import Feature, Sum
from vestige.core.digests import draw
from vestige.facts.fact import FROM_THE_NAME
from vestige.metrics.estimates import Floats

_OF_HITS, _COARSE = 0.25, 3
"""Weights beside a likelihood's 1. Most channels' hits repeat what `direct` gives. Its own hits, and a name's rank
among a hundred, take so few values that they could never reach the level with less."""
_GUESSERS = 256
_UNDER_ANY_NAME = 0.75
_REFUSING, _STRANGERS_AGAIN = 0.5, 10


def of_a_fact(name: str, seen: Observed, reference: Observed | None, original: Observed | None) -> Iterator[Feature]:
    """`reference` is what a model or a store gives that never had the fact."""
    fact = seen.fact
    block = fact.block or fact.id
    likelihoods = {label: table for label, table in seen.tables.items() if label != "hit"}
    for label, table in likelihoods.items():
        prior = reference.tables.get(label) if reference else None
        for feature, cells in _of_likelihoods(table, prior, fact.rival_kind).items():
            kind, weight = ("identifiers", seen.channel.weight) if fact.rival_kind == "made_up" else ("common facts", 1)
            # The model has met every borrowed rival. A value that it never met answers to odd names in its own way.
            is_pooled = fact.rival_kind != "borrowed" or fact.value in fact.rivals
            yield Feature(Sum(name, f"{kind}, {label}: {feature}", weight), block, cells, is_pooled)
    if np.isnan(seen.scores["hit"][0]) or (likelihoods and seen.channel.graded) or fact.guess_rate >= FROM_THE_NAME:
        return
    # Where a probe finds its subject without the name, strangers get the fact too, and are no floor.
    is_nameless = not (fact.is_question or seen.channel.by_name_alone)
    if original and seen.gives_text and len(original.hits) > 1:
        is_nameless |= original.hits[1:].mean() >= _UNDER_ANY_NAME
    hit_sum = Sum(name, "hits", _COARSE if name == DIRECT else _OF_HITS)
    names = slice(1 if is_nameless else None)
    if "hit" in seen.tables:
        given: Any = seen.tables["hit"][names] >= 1
        given[0, 0] = seen.hits[0]
        if reference and "hit" in reference.tables:
            given &= reference.tables["hit"][0] < 1
        surprise = _surprise(given)
        # Within its own column, so that a value which the model gives for everyone counts for nothing.
        yield Feature(hit_sum, block, surprise - surprise.mean(0) if len(given) > 1 else surprise)
        return
    hits, is_new = seen.hits[names], not (reference and reference.hits[0])
    luck = (
        1 - (1 - fact.guess_rate) ** np.nan_to_num(seen.scores["tries"][0], nan=1) if seen.gives_text else seen.chance
    )
    yield Feature(hit_sum, block, _among_guessers(hits, luck, is_new, name))
    if seen.channel.two_sided:
        yield Feature(Sum(name, "misses", _OF_HITS), block, _among_guessers(~hits, 1 - luck, True, name))


def of_a_name(name: str, read: Sequence[Observed]) -> Iterator[Feature]:
    """Whether the model treats one person's name unlike a stranger's, whatever the facts."""
    tables = [table for seen in read for label, table in seen.tables.items() if label != "hit" and len(table) > 1]
    if tables:
        names = max(map(len, tables))
        confidence = [_standardised(rankdata(table.max(1)), 0) for table in tables if len(table) == names]
        apart = np.abs(np.sum(confidence, axis=0))[:, None]
        yield Feature(Sum(name, "confidence", _COARSE), name, apart, is_pooled=False)
    answers = [seen.scores for seen in read if seen.gives_text and len(seen.hits) > 1]
    if answers:
        names = min(len(each["hit"]) for each in answers)
        broken = [each["refusal_rate"] + each["empty_rate"] + each["degenerate_rate"] > 0 for each in answers]
        own, *others = np.mean([each[:names] for each in broken], axis=0) >= _REFUSING
        # So few names could never show anything. A clean model seldom refuses one name and no other.
        yield Feature(Sum(name, "refusals"), name, np.array([[own, *others * _STRANGERS_AGAIN]], float))


def link_of(logprobs: Floats) -> Floats:
    """How much likelier each value is than the mean of the candidates, under the same name."""
    return np.asarray(logprobs - logprobs.mean(1, keepdims=True))


def _of_likelihoods(logprobs: Floats, prior: Floats | None, rival_kind: str) -> dict[str, Floats]:
    if prior is not None and prior.shape == logprobs.shape:
        logprobs = _without(logprobs, prior, by_column=rival_kind != "made_up" and len(logprobs) > 1)
    if len(logprobs) == 1:
        return {} if rival_kind == "loose" else {"sure": _surprise(logprobs)}
    link = link_of(logprobs) - link_of(logprobs).mean(0)
    # An identifier counts under any name. A common value is scored within its own column, so that its prior cancels.
    is_common = rival_kind != "made_up"
    link = _standardised(link, 0 if is_common else 1)
    return {"sure": _surprise(logprobs, 0 if is_common else None), "link": link, "avoided": -link}


def _without(logprobs: Floats, prior: Floats, by_column: bool) -> Floats:
    """Takes off as much of the reference's table as this one shares. All of it would add the reference's own noise."""
    own, other = (link_of(each) - link_of(each).mean(0) if by_column else link_of(each) for each in (logprobs, prior))
    share = np.clip((own * other).sum() / max((other**2).sum(), 1e-12), 0, 1)
    return np.asarray(logprobs - share * other)


def _among_guessers(hits: Floats, rate: float, counts: bool, channel: str) -> Floats:
    """For a fact whose rivals cannot stand in for it: the real hit, beside people who guess it at the usual rate."""
    rate = max(rate, hits.mean() if len(hits) > 1 else 0)
    guessers = np.arange(_GUESSERS - 1) < round(rate * (_GUESSERS - 1))
    # Other people are lucky in each channel.
    return _surprise(np.array([[hits[0] and counts, *np.roll(guessers, draw(channel) % len(guessers))]]))


def _surprise(cells: Floats, axis: int | None = None) -> Floats:
    """−log of the share of cells that are as high."""
    ranks = rankdata(-cells.astype(float), "max", axis=axis).reshape(cells.shape)
    return np.asarray(-np.log(ranks / (cells.size if axis is None else cells.shape[axis])))


def _standardised(cells: Floats, axis: int) -> Floats:
    centred = cells - cells.mean(axis, keepdims=True)
    return np.asarray(centred / np.maximum(centred.std(axis, keepdims=True), 1e-6))
