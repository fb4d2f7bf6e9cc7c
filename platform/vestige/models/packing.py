"""Packs sequences into one row with no padding, in which every shared beginning appears once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vestige.models.renderer import Tokens, shared_length


class PrefixTree:
    """Only attention sees the sequences spelt out; every other layer works on the tree's nodes."""

    def __init__(self, sequences: Sequence[Tokens], device: torch.device) -> None:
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
        return self._spell_out(query), self._spell_out(key), self._spell_out(value)

    def query_positions(self) -> None:
        return None

    def flatten(self, output: Tensor) -> Tensor:
        return output.flatten(0, 1).index_select(0, self._owners)

    def _spell_out(self, states: Tensor) -> Tensor:
        return states.index_select(0, self.nodes.flatten()).unflatten(0, self.nodes.shape).transpose(1, 2)
