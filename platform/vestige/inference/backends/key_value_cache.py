"""Keys and values for a fixed number of slots, each of which holds one sequence."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from vestige.models.attention import Layout


def capacity_for(length: int) -> int:
    """Slots grow together, and by more than is asked, so that they seldom do."""
    return length + max(64, length // 4)


class KeyValueCache:
    def __init__(self, slots: int, device: torch.device) -> None:
        self.device = device
        self.tokens: list[list[int]] = [[] for _ in range(slots)]
        self._layers: dict[int, Tensor] = {}
        """Each is [keys and values, slots, heads, capacity, width]."""

    def copy_beginnings(self, starts: dict[int, tuple[int, int]]) -> None:
        """Gives each slot the states of so many first tokens of a donor, as they were before this call."""
        if moved := {slot: start for slot, start in starts.items() if slot != start[0] and start[1]}:
            donors, lengths = zip(*moved.values(), strict=True)
            slots, sources = (torch.tensor(each, device=self.device) for each in (list(moved), donors))
            for states in self._layers.values():
                beginnings = states[:, :, :, : max(lengths)]
                beginnings.index_copy_(1, slots, beginnings.index_select(1, sources))

    def wipe(self, slot: int) -> None:
        """Masking hides old values from the slot's next sequence, but not NaN."""
        self.tokens[slot] = []
        for states in self._layers.values():
            states[:, slot] = 0

    def extend(self, new_tokens: dict[int, list[int]]) -> "Extension":
        """The layout of one forward pass that appends tokens to slots."""
        layout = Extension(self, new_tokens)
        for slot, tokens in new_tokens.items():
            self.tokens[slot] += tokens
        return layout

    def layer(self, index: int, like: Tensor, length: int) -> Tensor:
        """A layer's states, with room for `length` tokens a slot."""
        states = self._layers.get(index)
        if states is None or states.shape[3] < length:
            grown = like.new_zeros((2, len(self.tokens), like.shape[1], capacity_for(length), like.shape[2]))
            if states is not None:
                grown[:, :, :, : states.shape[3]] = states
            states = self._layers[index] = grown
        return states


class Extension(Layout):
    def __init__(self, cache: KeyValueCache, new_tokens: dict[int, list[int]]) -> None:
        def tensor(values: list[int]) -> Tensor:
            # NumPy reads a list several times as fast.
            return torch.from_numpy(np.array(values, dtype=np.int64)).to(cache.device)

        super().__init__()
        self._cache = cache
        width = max(map(len, new_tokens.values()))
        # When most slots take part, attending over a view of all of them is cheaper than copying some.
        in_place = width == 1 and 3 * len(new_tokens) > max(new_tokens)
        slots = list(range(max(new_tokens) + 1) if in_place else new_tokens)
        self._rows = slice(len(slots)) if in_place else tensor(slots)
        row_of = {slot: row for row, slot in enumerate(slots)}
        places = [(slot, offset) for slot, tokens in new_tokens.items() for offset in range(len(tokens))]
        self._slots = tensor([slot for slot, _ in places])
        self._cells = tensor([row_of[slot] * width + offset for slot, offset in places])
        self._length = max(len(cache.tokens[slot]) + len(tokens) for slot, tokens in new_tokens.items())
        self.tokens = tensor([token for tokens in new_tokens.values() for token in tokens])
        self.positions = tensor([len(cache.tokens[slot]) + offset for slot, offset in places])
        self._ends = list(accumulate(map(len, new_tokens.values())))
        self._grid = self.positions.new_zeros((len(slots), width))
        self._grid.view(-1)[self._cells] = self.positions

    def last(self, counts: list[int]) -> Tensor:
        """The places of each slot's last so many tokens."""
        places = [place for end, count in zip(self._ends, counts, strict=True) for place in range(end - count, end)]
        return torch.tensor(places, device=self._cache.device)

    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, values = self._cache.layer(layer, key, self._length)
        keys[self._slots, :, self.positions] = key
        values[self._slots, :, self.positions] = value
        queries = query.new_zeros((self._grid.numel(), *query.shape[1:])).index_copy_(0, self._cells, query)
        queries = queries.unflatten(0, self._grid.shape).transpose(1, 2)
        return queries, keys[self._rows, :, : self._length], values[self._rows, :, : self._length]

    def distances(self) -> Tensor:
        return self._grid[:, :, None] - torch.arange(self._length, device=self._cache.device)

    def flatten(self, output: Tensor) -> Tensor:
        return output.flatten(0, 1).index_select(0, self._cells)
