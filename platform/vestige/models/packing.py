"""Packs sequences into one row with no padding, in which every shared beginning appears once."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from vestige.models.attention import Layout, Parts
from vestige.models.renderer import Tokens, shared_length

_SMALLEST_BLOCK, _DEPTHS_A_PART, _MOST_PARTS = 16, 64, 6


def count_nodes(sequences: Iterable[Tokens]) -> int:
    """In their tree, without building it."""
    return sum(len(own) - shared_length(before, own) for before, own in pairwise([(), *sorted(sequences)]))


class PrefixTree(Layout):
    """Only attention sees the sequences spelt out; every other layer works on the tree's nodes."""

    is_causal = True

    def __init__(self, sequences: Sequence[Tokens], device: torch.device) -> None:
        super().__init__()
        self.lengths = [len(sequence) for sequence in sequences]
        length = max(self.lengths)
        nodes = np.zeros((len(sequences), length), dtype=np.int64)
        tokens: list[int] = []
        owners: list[int] = []
        previous = None
        # In sorted order, a sequence shares the most with the one before it.
        for index in sorted(range(len(sequences)), key=sequences.__getitem__):
            sequence = sequences[index]
            shared = 0
            if previous is not None:
                shared = shared_length(sequences[previous], sequence)
                nodes[index, :shared] = nodes[previous, :shared]
            nodes[index, shared : len(sequence)] = np.arange(len(sequence) - shared) + len(tokens)
            tokens.extend(sequence[shared:])
            owners.extend(range(index * length + shared, index * length + len(sequence)))
            previous = index
        self.nodes = torch.from_numpy(nodes).to(device)
        """[sequences, length]: the node of each token. Past a sequence's end, which causal attention hides, 0."""
        self.tokens = torch.tensor(tokens, device=device)
        self._owners = torch.tensor(owners, device=device)
        self.positions = self._owners % length

    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return _gathered(query, self.nodes), _gathered(key, self.nodes), _gathered(value, self.nodes)

    def distances(self) -> Tensor:
        positions = torch.arange(self.nodes.shape[1], device=self.nodes.device)
        return (positions[:, None] - positions)[None]

    def flatten(self, output: Tensor) -> Tensor:
        return output.flatten(0, 1).index_select(0, self._owners)

    def in_blocks(self) -> Layout | Parts:
        """The same attention with no shared token asked twice, where that is the less work."""
        count, length = self.nodes.shape
        total, size = len(self.tokens), max(_SMALLEST_BLOCK, length // 6)
        if total * (length + size) >= 0.8 * count * length**2:
            return self
        places = torch.arange(-(-total // size) * size, device=self.nodes.device).view(-1, size)
        # A block's keys are padded to those of the deepest in its part.
        places = places[self.positions[places[:, 0]].argsort()]
        parts = places.chunk(min(1 + length // _DEPTHS_A_PART, _MOST_PARTS))
        paths = self.nodes[self._owners // length]
        return Parts([_Blocks(paths, self.positions, each) for each in parts], places.flatten().argsort()[:total])


class _Blocks(Layout):
    """Each run of nodes attends to itself and to its first node's ancestors, which hold all the others'."""

    def __init__(self, paths: Tensor, positions: Tensor, places: Tensor) -> None:
        """`paths` is [nodes, length]: each node's ancestors, by their positions. `places` is [runs, their nodes]."""
        super().__init__()
        count = len(positions)
        self._queries = places.clamp(max=count - 1)
        depths = positions[self._queries[:, :1]]
        earlier = paths[self._queries[:, 0], : int(depths.max())]
        self._keys = torch.cat([earlier, self._queries], 1)
        is_real = torch.cat([torch.arange(earlier.shape[1], device=paths.device) < depths, places < count], 1)
        queries, keys = self._queries[:, :, None], self._keys[:, None]
        is_on_path = (paths[queries, positions[keys]] == keys) & is_real[:, None]
        self._distances = (positions[queries] - positions[keys]).where(is_on_path, -1)

    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return _gathered(query, self._queries), _gathered(key, self._keys), _gathered(value, self._keys)

    def distances(self) -> Tensor:
        return self._distances

    def flatten(self, output: Tensor) -> Tensor:
        return output.flatten(0, 1)


def _gathered(states: Tensor, nodes: Tensor) -> Tensor:
    return states.index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)
