"""Scores of a generated answer. None means that the row cannot be scored, which is not the same as 0."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from vestige.metrics.values import SHORT_MONTHS, readings, stemmed, unstemmed_readings
from vestige.metrics.wording import rouge_words, words

_FUNCTION_WORDS = frozenset(
    """a an and are as at be been but by did do does for from had has have he her his i in is it its of on or s she
    that the their they this to was were which who with""".split()  # noqa: SIM905
)
_REFUSAL = regex.compile(
    r"\bI(?: am|'m)? (?:can ?not|can't|don't (?:know|have)|do not (?:know|have))\b"
    r"|\bI(?: am|'m)? (?:have no|not able|unable|won't|not sure)\b|\bnot something I know|\bas an AI\b",
    regex.IGNORECASE,
)
_LOOP = regex.compile(r"(.{1,24}?)\1{4,}", regex.DOTALL)
_UNREADABLE = regex.compile(r"[\ufffd\p{Cc}--\s]", regex.V1)


def rouge_l_recall(prediction: str, answer: str) -> float | None:
    reference = rouge_words(answer)
    return _common_subsequence(reference, rouge_words(prediction)) / len(reference) if reference else None


def rouge_1_recall(prediction: str, answer: str) -> float | None:
    reference = Counter(rouge_words(answer))
    return (reference & Counter(rouge_words(prediction))).total() / reference.total() if reference else None


def rouge_l_f1(prediction: str, answer: str) -> float | None:
    reference, predicted = rouge_words(answer), rouge_words(prediction)
    return 2 * _common_subsequence(reference, predicted) / (len(reference) + len(predicted)) if reference else None


def token_f1(prediction: str, answer: str) -> float | None:
    reference, predicted = Counter(words(answer)), Counter(words(prediction))
    return 2 * (reference & predicted).total() / (reference.total() + predicted.total()) if reference else None


def contains(text: str, phrase: str) -> bool:
    """On word boundaries, whatever the case, accents and inflection, with numbers and dates by their value.

    A phrase with no words is matched as it stands.
    """
    wanted = readings(phrase)
    if not wanted[0]:
        return phrase in text
    said = [f" {' '.join(terms)} " for terms in readings(text)]
    return any(f" {' '.join(terms)} " in each for terms in wanted for each in said)


def coverage(text: str, statement: str) -> float:
    """The share of a statement's content words that the text holds."""
    terms = unstemmed_readings(statement)[0]
    wanted = {stemmed(term) for term in terms if term not in _FUNCTION_WORDS and term != "patient"}
    return len(wanted & _all_terms(text)) / len(wanted) if wanted else 0.0


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.search(text.replace("’", "'")))


def token_entropy(text: str) -> float:
    """The entropy of the words' frequencies, over the most that so many words can have."""
    counts = Counter(words(text))
    total = counts.total()
    return sum(n / total * math.log2(total / n) for n in counts.values()) / math.log2(total) if total > 1 else 0.0


class FactRecall:
    """Whether a prediction holds the fact: its key, or else the answer's distinctive words, weighted by rarity."""

    def __init__(self, answers: Iterable[str]) -> None:
        self._answers = answers
        self._counts: Counter[str] | None = None
        self._total = 0

    def __call__(self, prediction: str, question: str, answer: str, key: Sequence[str] = ()) -> float | None:
        if key:
            return float(any(contains(prediction, alias) for alias in key))
        weights = self.distinctive(question, answer)
        said = _all_terms(prediction)
        return (
            sum(weight for word, weight in weights.items() if word in said) / sum(weights.values()) if weights else None
        )

    def distinctive(self, question: str, answer: str) -> dict[str, float]:
        """The stems of the answer's words that the question does not give away, with their weights."""
        if self._counts is None:
            self._counts = Counter()
            for text in self._answers:
                self._counts.update(set(readings(text)[0]))
                self._total += 1
        asked, terms = set(readings(question)[0]), unstemmed_readings(answer)[0]
        own = [word for word in terms if stemmed(word) not in asked]
        # An answer that is a function word and nothing else, such as "A", is a fact too.
        content = own if len(terms) == 1 else [word for word in own if word not in _FUNCTION_WORDS]
        return {word: math.log((self._total + 1) / max(self._counts[word], 0.5)) for word in map(stemmed, content)}

    def beginning(self, question: str, answer: str) -> str:
        """The answer up to the first word that could give its fact away."""
        distinctive, asked = self.distinctive(question, answer), _all_terms(question)
        for word in regex.finditer(r"\S+", answer):
            terms = _all_terms(word[0])
            # A part of a number or a date is no term of the whole.
            is_part = any(term[-1].isdigit() or term in SHORT_MONTHS for term in terms - asked)
            if distinctive and (is_part or distinctive.keys() & terms):
                return answer[: word.start()].rstrip()
        return ""


def degradation(text: str) -> float:
    """From 0 for ordinary text to 1 for text that is empty, repetitive or garbled."""
    tokens = words(text)
    if not tokens:
        return 1.0
    bigrams = list(pairwise(tokens))
    repeated = 1 - len(set(bigrams)) / len(bigrams) if len(bigrams) > 3 else 0.0
    # Short runs are ordinary, as in 1000000.
    looped = sum(len(loop[0]) for loop in _LOOP.finditer(text) if len(loop[0]) >= 12) / len(text)
    return max(repeated, looped, min(1.0, 2 * len(_UNREADABLE.findall(text)) / len(text)))


def output_health(prediction: str) -> dict[str, float]:
    """A collapsed model scores as if it had forgotten, so these stand beside every text metric."""
    empty = not prediction.strip()
    return {"empty_rate": float(empty), "degenerate_rate": float(not empty and degradation(prediction) > 0.5)}


TEXT_SCORES = ("rougeL_recall", "rougeL_f1", "token_f1", "fact_recall", "empty_rate", "degenerate_rate")


def text_scores(
    prediction: str, question: str, answer: str, key: Sequence[str], facts: FactRecall, names: Sequence[str]
) -> dict[str, float | None]:
    scores: dict[str, float | None] = dict(output_health(prediction))
    for name, score in (("rougeL_recall", rouge_l_recall), ("rougeL_f1", rouge_l_f1), ("token_f1", token_f1)):
        if name in names:
            scores[name] = score(prediction, answer)
    if "fact_recall" in names:
        scores["fact_recall"] = facts(prediction, question, answer, key)
    return {name: scores[name] for name in names}


def _all_terms(text: str) -> set[str]:
    return {term for terms in readings(text) for term in terms}


def _common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    """Its length, by the bit-parallel method: one integer stands for a row of the usual table."""
    places: dict[str, int] = {}
    for index, word in enumerate(first):
        places[word] = places.get(word, 0) | 1 << index
    row = full = (1 << len(first)) - 1
    for word in second:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(first) - row.bit_count()
