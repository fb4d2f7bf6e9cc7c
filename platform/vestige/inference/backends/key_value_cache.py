"""Keys and values for a fixed number of slots, each of which holds one sequence."""

from collections.abc import Hashable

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

    def extend(self, new_tokens: dict[int, list[int]], may_share: bool) -> "Extension":
        """The layout of one forward pass that appends tokens to slots."""
        layout = Extension(self, new_tokens, may_share)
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
    """Slots that hold the same tokens read what they have in common once, and each keeps a copy of its states."""

    def __init__(self, cache: KeyValueCache, new_tokens: dict[int, list[int]], may_share: bool) -> None:
        def tensor(values: list[int]) -> Tensor:
            # NumPy reads a list several times as fast.
            return torch.from_numpy(np.array(values, dtype=np.int64)).to(cache.device)

        super().__init__()
        self._cache = cache
        nodes: dict[tuple[Hashable, int], int] = {}
        self._paths: dict[int, list[int]] = {slot: [] for slot in new_tokens}
        read: dict[int, list[int]] = {}
        for slot, tokens in new_tokens.items():
            before: Hashable = tuple(cache.tokens[slot]) if may_share else (slot,)
            for position, token in enumerate(tokens, len(cache.tokens[slot])):
                if (before, token) not in nodes:
                    read.setdefault(slot, []).append(position)
                before = node = nodes.setdefault((before, token), len(nodes))
                self._paths[slot].append(node)
        self.tokens = tensor([token for _, token in nodes])
        self.positions = tensor([position for positions in read.values() for position in positions])
        kept = [
            (slot, *each) for slot, path in self._paths.items() for each in enumerate(path, len(cache.tokens[slot]))
        ]
        self._slots, self._places, self._nodes = (tensor(list(column)) for column in zip(*kept, strict=True))

        width = max(map(len, read.values()))
        # When most slots take part, attending over a view of all of them is cheaper than copying some.
        in_place = width == 1 and 3 * len(read) > max(read)
        slots = list(range(max(read) + 1) if in_place else read)
        self._rows = slice(len(slots)) if in_place else tensor(slots)
        row_of = {slot: row for row, slot in enumerate(slots)}
        self._cells = tensor([row_of[slot] * width + cell for slot, own in read.items() for cell in range(len(own))])
        self._length = 1 + max(positions[-1] for positions in read.values())
        self._grid = self.positions.new_zeros((len(slots), width))
        self._grid.view(-1)[self._cells] = self.positions

    def last(self, counts: list[int]) -> tuple[Tensor, Tensor | slice]:
        """The places of each slot's last so many tokens, each once, and which of them belongs to each such token."""
        places: dict[int, int] = {}
        ends = (path[-count:] for path, count in zip(self._paths.values(), counts, strict=True))
        rows = [places.setdefault(node, len(places)) for end in ends for node in end]
        own = slice(None) if len(rows) == len(places) else torch.tensor(rows, device=self._cache.device)
        return torch.tensor(list(places), device=self._cache.device), own

    def arrange(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, values = self._cache.layer(layer, key, self._length)
        if len(self._nodes) > len(key):
            key, value = key.index_select(0, self._nodes), value.index_select(0, self._nodes)
        keys[self._slots, :, self._places] = key
        values[self._slots, :, self._places] = value
        queries = query.new_zeros((self._grid.numel(), *query.shape[1:])).index_copy_(0, self._cells, query)
        queries = queries.unflatten(0, self._grid.shape).transpose(1, 2)
        return queries, keys[self._rows, :, : self._length], values[self._rows, :, : self._length]

    def distances(self) -> Tensor:
        return self._grid[:, :, None] - torch.arange(self._length, device=self._cache.device)

    def flatten(self, output: Tensor) -> Tensor:
        return output.flatten(0, 1).index_select(0, self._cells)
