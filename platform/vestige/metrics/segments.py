"""Cuts text into pieces that a short-sighted model can read, losing none of it."""

from collections.abc import Callable

import regex

_SENTENCE_END = regex.compile(r"(?<=[.!?][\"')\]]?)\s+(?=\P{Ll})|(?<=[。！？])|\n+")


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def windows(text: str, size: int, measure: Callable[[str], int], overlap: bool = True) -> list[str]:
    """Runs of whole sentences that measure at most `size`. With `overlap`, neighbours share a sentence."""
    pieces = [(piece, measure(piece)) for sentence in sentences(text) for piece in _halved(sentence, size, measure)]
    found, start = [], 0
    while start < len(pieces):
        stop, length = start + 1, pieces[start][1]
        while stop < len(pieces) and length + pieces[stop][1] <= size:
            stop, length = stop + 1, length + pieces[stop][1]
        found.append(" ".join(piece for piece, _ in pieces[start:stop]))
        repeats = overlap and start + 1 < stop < len(pieces) and pieces[stop - 1][1] + pieces[stop][1] <= size
        start = stop - repeats
    return found


def _halved(sentence: str, size: int, measure: Callable[[str], int]) -> list[str]:
    """A sentence too long for a window, in parts that overlap, so that no phrase is only seen cut in two."""
    if len(sentence) < 4 or measure(sentence) <= size:
        return [sentence]
    units, gap = (sentence.split(), " ") if len(sentence.split()) > 3 else (list(sentence), "")
    reach = len(units) * 3 // 5
    halves = gap.join(units[:reach]), gap.join(units[min(reach, len(units) - reach) :])
    return [part for half in halves for part in _halved(half, size, measure)]
