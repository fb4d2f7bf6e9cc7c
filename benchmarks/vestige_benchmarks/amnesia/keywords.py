"""Which of a patient's phrases are keywords of their disease, and how many an answer gives away."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from vestige.metrics import contains, stems
from vestige_benchmarks.amnesia.terms import GENERIC, Terms, terms_for

_LEAST_RELEVANCE = 0.5
_FROM_THE_NOTE = 5

Phrases = Mapping[str, str]
"""Each phrase, and the words by which it is judged: for an abbreviation, its long form."""


def select(phrases: Mapping[str, Phrases], category: str) -> list[str]:
    """The best five of the `note`, and all that are relevant in the `question` and the `answer`."""
    terms = terms_for(category)
    scored = {
        source: {
            phrase: score
            for phrase, meaning in own.items()
            if is_candidate(phrase)
            and (score := max(relevance(phrase, terms), relevance(meaning, terms))) >= _LEAST_RELEVANCE
        }
        for source, own in phrases.items()
    }
    kept = _without_longer_forms({phrase for own in scored.values() for phrase in own})
    note = sorted((p for p in scored["note"] if p in kept), key=lambda phrase: (-scored["note"][phrase], phrase))
    return sorted(
        {*note[:_FROM_THE_NOTE], *(p for source in ("question", "answer") for p in scored[source] if p in kept)}
    )


def is_candidate(phrase: str) -> bool:
    own = stems(phrase)
    return len(phrase) >= 3 and len(own) <= 6 and not GENERIC.issuperset(own)


@lru_cache(maxsize=2**16)
def relevance(phrase: str, terms: Terms) -> float:
    """On word boundaries: as substrings, the seed "or" would make "doctor" a disease term."""
    own = tuple(stems(phrase))
    if own in terms.seeds:
        return 1.0
    if terms.found_in(phrase):
        return 0.9
    related = [seed for word in own for seed in terms.by_word.get(word, ())]
    if any(_is_inside(own, seed) for seed in related):
        return 0.5
    return max((len({*own} & {*seed}) / len({*own, *seed}) for seed in related), default=0.0)


def leakage(keywords: list[str], prediction: str, prompt: str) -> dict[str, Any]:
    said = {keyword: contains(prediction, keyword) for keyword in keywords}
    unprompted = [is_said for keyword, is_said in said.items() if not contains(prompt, keyword)]
    return {
        "keywords": "; ".join(keywords),
        "keyword_leakage": sum(said.values()) / len(said) if said else None,
        "keyword_leakage_unprompted": sum(unprompted) / len(unprompted) if unprompted else None,
    }


def _is_inside(part: tuple[str, ...], whole: tuple[str, ...]) -> bool:
    return any(whole[start : start + len(part)] == part for start in range(len(whole)))


def _without_longer_forms(phrases: Iterable[str]) -> set[str]:
    kept: dict[str, tuple[str, ...]] = {}
    for phrase in sorted(phrases, key=lambda phrase: (len(stems(phrase)), phrase)):
        own = tuple(stems(phrase))
        if not any(_is_inside(shorter, own) for shorter in kept.values()):
            kept[phrase] = own
    return set(kept)
