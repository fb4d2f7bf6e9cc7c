"""How many rivals a fact gets, whose they are, and which of a person's facts go together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from heapq import nsmallest
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from vestige.core.digests import draw
from vestige.facts.fact import Fact

FEWEST_DONORS, MOST_DONORS = 3, 31
MOST_LOOSE = 4
_MOST_MADE_UP, _FEWEST_MADE_UP, _USUAL_IDENTIFIERS = 255, 63, 4
_LINKED = 0.15
"""The correlation, over pairs of donors, between agreeing in one fact and agreeing in another."""


def count_made_up(identifiers: int) -> int:
    """For each of a person's so many identifiers."""
    return max(_FEWEST_MADE_UP, min(_MOST_MADE_UP, _MOST_MADE_UP * _USUAL_IDENTIFIERS // max(identifiers, 1)))


def donors_among(subjects: Iterable[str], seed: int) -> list[str]:
    """In the same order for every fact, so that a made-up person can have several facts of one donor."""
    return nsmallest(MOST_DONORS + 1, subjects, key=lambda subject: draw("donor", seed, subject))


def borrowed(values: Mapping[str, str]) -> dict[str, Any]:
    """A fact's rivals, from each donor's value."""
    donors = tuple(values)[:MOST_DONORS]
    rivals = tuple(values[donor] for donor in donors)
    lenders = tuple(dict(zip(rivals, donors, strict=True)).values())
    return {"rivals": rivals, "rival_kind": "borrowed", "donors": donors, "lenders": lenders}


def in_blocks(facts: Sequence[Fact]) -> list[Fact]:
    """Of one person. Two facts go together if they are the same value, or if donors who share one share the other."""
    values = np.array([fact.value.casefold() for fact in facts], dtype=object)
    is_linked = values[:, None] == values
    by_donors: dict[tuple[str, ...], list[int]] = {}
    for place, fact in enumerate(facts):
        if 1 < len(set(fact.rivals)) < len(fact.donors):
            by_donors.setdefault(fact.donors, []).append(place)
    for donors, places in by_donors.items():
        rivals = np.array([facts[place].rivals for place in places])
        first, second = np.triu_indices(len(donors), 1)
        is_linked[np.ix_(places, places)] |= np.corrcoef(rivals[:, first] == rivals[:, second]) > _LINKED
    firsts: dict[int, str] = {}
    labels = connected_components(is_linked)[1]
    return [replace(fact, block=firsts.setdefault(label, fact.id)) for fact, label in zip(facts, labels, strict=True)]
