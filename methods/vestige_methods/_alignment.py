"""Lines the tokens of a batch up with those of its twins."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rapidfuzz.distance import Indel

from vestige import Batch

if TYPE_CHECKING:
    from torch import Tensor

_LONGER_THAN_CHANCE = 3
"""Two names or numbers can have a token or two in common."""


class Alignment(NamedTuple):
    """A piece is one token that both versions have, or a run of tokens in which they differ."""

    own: Tensor
    """[tokens]: each token's piece, numbered through the batch."""
    twin: Tensor
    differs: Tensor
    """[pieces]"""
    example: Tensor
    """[pieces]"""

    def sums(self, values: Tensor, pieces: Tensor) -> Tensor:
        return values.new_zeros(len(self.differs)).index_add(0, pieces, values)


def align(batch: Batch) -> Alignment:
    columns: tuple[list[int], ...] = ([], [], [], [])
    answers = (each.targets.cpu().split(each.lengths.tolist()) for each in (batch, batch.twin))
    for example, (own, twin) in enumerate(zip(*answers, strict=True)):
        for piece in _pieces(tuple(own.tolist()), tuple(twin.tolist())):
            columns[0].extend([len(columns[2])] * piece[0])
            columns[1].extend([len(columns[2])] * piece[1])
            columns[2].append(piece[2])
            columns[3].append(example)
    return Alignment(*map(batch.targets.new_tensor, columns))


@lru_cache(maxsize=4096)
def _pieces(own: tuple[int, ...], twin: tuple[int, ...]) -> list[tuple[int, int, bool]]:
    """The lengths of each in both versions, and whether they differ."""
    pieces: list[tuple[int, int, bool]] = []
    done, twin_done = 0, 0
    for start, twin_start, size in Indel.editops(own, twin).as_matching_blocks():
        is_edge = start == twin_start == 0 or (start + size, twin_start + size) == (len(own), len(twin))
        if size >= _LONGER_THAN_CHANCE or is_edge:
            if start > done or twin_start > twin_done:
                pieces.append((start - done, twin_start - twin_done, True))
            pieces += [(1, 1, False)] * size
            done, twin_done = start + size, twin_start + size
    return pieces
