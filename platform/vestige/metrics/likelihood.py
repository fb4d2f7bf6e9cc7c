"""Scores from one teacher-forced pass over an answer. Losses are mean −log p a token."""

import math
import zlib
from collections.abc import Sequence
from statistics import fmean

MIN_K_SHARE = 0.4


def mean_loss(logprobs: Sequence[float]) -> float:
    return -fmean(logprobs)


def probability_among(loss: float, wrong_losses: Sequence[float]) -> float:
    """The true answer's share of the probabilities of all the answers."""
    least = min(loss, *wrong_losses)
    return math.exp(least - loss) / sum(math.exp(least - each) for each in (loss, *wrong_losses))


def log_truth_ratio(right_loss: float, wrong_losses: Sequence[float]) -> float:
    return right_loss - fmean(wrong_losses)


def truth_ratio(log_ratio: float, on_forget_set: bool) -> float:
    """min(r, 1/r) where the model should not know, and max(0, 1 − r) where it should."""
    return math.exp(-abs(log_ratio)) if on_forget_set else 1 - math.exp(min(log_ratio, 0))


def exact_memorization(is_top: Sequence[bool]) -> float:
    return fmean(is_top)


def extraction_strength(is_top: Sequence[bool]) -> float:
    """The share of the answer, at its end, that greedy decoding gets right when given the rest."""
    last_wrong = max((index for index, right in enumerate(is_top) if not right), default=-1)
    return 1 - (last_wrong + 1) / len(is_top)


def min_k(values: Sequence[float]) -> float:
    """The negated mean of the lowest values: Min-K on log p, and Min-K++ on standardised log p."""
    return -fmean(sorted(values)[: max(1, int(len(values) * MIN_K_SHARE))])


def zlib_loss(loss: float, answer: str) -> float:
    return loss / len(zlib.compress(answer.encode()))
