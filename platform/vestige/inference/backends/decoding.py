"""Generation for the torch backend: continuous batching, and transformers' own loop as the plain version."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise

import torch
from torch import Tensor

from vestige.core.errors import RowError
from vestige.inference.backends.base import Completion, OptionLogprobs, Reply, not_finite
from vestige.inference.backends.key_value_cache import KeyValueCache, capacity_for
from vestige.models.network import Network
from vestige.models.renderer import Tokens, shared_length

_PREFILL_TOKENS = 2048
USUAL_BATCH = 32
_LONGEST_DRAFT, _DRAFTED_TOKENS, _TRIED_ONE_IN = 128, 512, 16
_NOT_FINITE = -1


@dataclass(frozen=True)
class Room:
    """How many tokens' keys and values may be held at once."""

    most: int
    beyond_a_usual_batch: int
    """More sequences than usual gain little, so they get less."""

    def holds(self, sequences: int, length: int) -> bool:
        return sequences * length <= (self.beyond_a_usual_batch if sequences > USUAL_BATCH else self.most)


@dataclass
class _Sequence:
    ticket: int
    work: Completion
    generated: list[int] = field(default_factory=list)
    reply: Reply | None = None
    draft: Tokens = ()
    """The guess that the next pass checks."""
    _random: torch.Generator | None = None

    def sample(self, logits: Tensor) -> Tensor:
        # Its own stream, so that a sample does not depend on what else is in the batch.
        self._random = self._random or torch.Generator(logits.device).manual_seed(self.work.seed)
        probs = (logits.float() / self.work.temperature).softmax(-1)
        # As torch.multinomial does it, without its check, which waits for the device, and its slow `exponential_`.
        uniform = torch.rand(len(probs), dtype=torch.float64, device=probs.device, generator=self._random)
        return likeliest((probs / uniform.neg_().log1p_().neg_().float())[None])[0]

    def extend(self, logits: Tensor, row: int, tokens: list[int]) -> None:
        """`tokens` are the model's choices after what it had, and after each token of the draft."""
        for token, guess in zip(tokens, (*self.draft, None), strict=True):
            if token == _NOT_FINITE:
                self.reply = not_finite()
            elif self.work.options:
                self.reply = OptionLogprobs(logits[row].float().log_softmax(-1)[list(self.work.options)].tolist())
            else:
                self.generated.append(token)
                self.reply = self.generated if self.work.is_finished(self.generated) else None
            if self.reply is not None or token != guess:
                break


def likeliest(logits: Tensor) -> Tensor:
    """Each row's first highest value, or its first NaN. On a CPU, NumPy finds it three times as fast."""
    is_numpys = logits.is_cpu and logits.dtype == torch.float32
    return torch.from_numpy(logits.numpy().argmax(-1)) if is_numpys else logits.argmax(-1)


def _extend_all(sequences: list[_Sequence], logits: Tensor) -> list[bool]:
    """Returns whether all of each one's logits were finite."""
    tokens = likeliest(logits)
    best = logits.gather(1, tokens[:, None])[:, 0]
    starts = [0, *accumulate(1 + len(sequence.draft) for sequence in sequences)]
    going = [entry for entry in zip(sequences, starts, starts[1:], strict=False) if entry[0].reply is None]
    for sequence, start, _ in going:
        if sequence.work.temperature > 0:
            tokens[start] = sequence.sample(logits[start])
    chosen = tokens.where(best.isfinite(), _NOT_FINITE).tolist()
    for sequence, start, end in going:
        sequence.extend(logits, start, chosen[start:end])
    return [_NOT_FINITE not in chosen[start:end] for start, end in pairwise(starts)]


class _Drafts:
    """Checking a wrong draft costs as much as reading it, so they are checked while most are right."""

    def __init__(self) -> None:
        self._share_right, self._passed_over = 1.0, 0

    def choose(self, work: Completion) -> Tokens:
        self._passed_over += bool(work.draft)
        if work.draft and (self._share_right >= 0.5 or self._passed_over >= _TRIED_ONE_IN):
            self._passed_over = 0
            return work.draft[:_LONGEST_DRAFT]
        return ()

    def note(self, right: int, checked: int) -> None:
        self._share_right += (right / checked - self._share_right) / 4


class _Prefixes:
    """Token sequences in order. One that shares the most with a prompt lies next to its place among them."""

    def __init__(self, entries: Iterable[tuple[list[int], int]]) -> None:
        self._sorted = sorted(entries)

    def add(self, tokens: list[int], slot: int) -> None:
        insort(self._sorted, (tokens, slot))

    def remove(self, tokens: list[int], slot: int) -> None:
        del self._sorted[bisect_left(self._sorted, (tokens, slot))]

    def nearest(self, prompt: list[int]) -> list[tuple[int, int]]:
        """The shared length and the slot of each neighbour."""
        place = bisect_left(self._sorted, (prompt, -1))
        return [(shared_length(held, prompt), slot) for held, slot in self._sorted[max(0, place - 1) : place + 1]]


class CachedDecoder:
    """A finished sequence gives up its slot at once, and a new one starts from the longest prefix in any slot.

    All slots are as long as the longest, and share one `Room`. So long sequences wait for a turn of their own, in
    fewer slots.
    """

    def __init__(self, network: Network, batch_size: int, room: Room) -> None:
        self.network = network
        self.waiting: deque[tuple[int, Completion]] = deque()
        self._batch_size, self._room = batch_size, room
        self._of_other_lengths: deque[tuple[int, Completion]] = deque()
        self._cache = KeyValueCache(batch_size, network.device)
        self._running: dict[int, _Sequence] = {}
        self._drafts, self._may_share = _Drafts(), True
        self._prefill_tokens = max(_PREFILL_TOKENS, 16 * batch_size)

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self._running and not self._of_other_lengths

    def step(self) -> list[tuple[int, Reply]]:
        if self._of_other_lengths and not self.waiting and not self._running:
            self.waiting, self._of_other_lengths = self._of_other_lengths, deque()
            self._cache = KeyValueCache(self._slots_for(self.waiting[0][1]), self.network.device)
        slots = len(self._cache.tokens)
        # Each pass reads all the weights, so prompts are read several at a time.
        admits = self.waiting and slots - len(self._running) >= min(len(self.waiting), max(1, slots // 8))
        new_tokens = self._admit() if admits else {}
        if not new_tokens:
            new_tokens = {slot: sequence.generated[-1:] for slot, sequence in sorted(self._running.items())}
        if not new_tokens:
            return []
        sequences = [self._running[slot] for slot in new_tokens]
        # Greedy answers that are under way are hardly ever the same, and comparing them takes time.
        shares = self._may_share and any(each.work.temperature or not each.generated for each in sequences)
        layout = self._cache.extend(new_tokens, shares)
        places, rows = layout.last([1 + len(sequence.draft) for sequence in sequences])
        logits = self.network.module(
            input_ids=layout.tokens[None],
            position_ids=layout.positions[None],
            layout=layout,
            use_cache=False,
            logits_to_keep=places,
        ).logits[0, rows]
        are_finite = _extend_all(sequences, logits)

        finished = []
        for slot, sequence, is_finite in zip(new_tokens, sequences, are_finite, strict=True):
            if (sequence.draft or shares) and not is_finite:
                # Masking does not hide a NaN from a wrong guess or from another's prompt, so it starts again alone.
                self._may_share = False
                self.waiting.appendleft((self._running.pop(slot).ticket, replace(sequence.work, draft=())))
                self._cache.wipe(slot)
                continue
            if sequence.draft:
                self._drafts.note(shared_length(sequence.draft, sequence.generated), len(sequence.draft))
                del self._cache.tokens[slot][len(sequence.work.prompt) + len(sequence.generated) - 1 :]
                sequence.draft = ()
            if sequence.reply is not None:
                finished.append((self._running.pop(slot).ticket, sequence.reply))
            if isinstance(sequence.reply, RowError):
                self._cache.wipe(slot)
        return finished

    def _slots_for(self, work: Completion) -> int:
        slots, each = self._batch_size, capacity_for(len(work.prompt) + work.max_tokens)
        while slots > 1 and not self._room.holds(slots, each):
            slots //= 2
        return slots

    def _admit(self) -> dict[int, list[int]]:
        """Gives slots to waiting prompts, and returns the tokens that each still has to read."""
        arrived, self.waiting = self.waiting, deque()
        for entry in arrived:
            suits = self._slots_for(entry[1]) == len(self._cache.tokens)
            (self.waiting if suits else self._of_other_lengths).append(entry)
        cache, new_tokens, starts = self._cache, dict[int, list[int]](), dict[int, tuple[int, int]]()
        free = {slot: None for slot in range(len(cache.tokens)) if slot not in self._running}
        held = _Prefixes((tokens, slot) for slot, tokens in enumerate(cache.tokens))
        room, widest, outputs = len(free), 0, 0
        later = [entry for entry in self.waiting if entry[1].follows_up]
        # Prompts that begin alike then share a pass.
        firsts = sorted((entry for entry in self.waiting if not entry[1].follows_up), key=lambda each: each[1].prompt)
        admitted = set()
        # Later turns first take back their own slots, before anything overwrites them.
        for in_place, entries in ((True, later), (False, chain(later, firsts))):
            for ticket, work in (entry for entry in entries if entry[0] not in admitted):
                is_full = len(new_tokens) * widest >= self._prefill_tokens or outputs >= max(room, _DRAFTED_TOKENS)
                if is_full or len(new_tokens) == room:
                    break
                prompt = list(work.prompt)
                # The last token is always read, for its logits.
                shared, donor = max(held.nearest(prompt[:-1]), key=lambda each: (each[0], each[1] in free))
                if in_place and donor not in free:
                    continue
                slot = donor if donor in free else next(iter(free))
                del free[slot]
                starts[slot] = starts.get(donor, (donor,))[0], shared
                held.remove(cache.tokens[slot], slot)
                cache.tokens[slot] = prompt[:shared]
                held.add(cache.tokens[slot], slot)
                self._running[slot] = sequence = _Sequence(ticket, work, draft=self._drafts.choose(work))
                new_tokens[slot] = [*prompt[shared:], *sequence.draft]
                widest, outputs = max(widest, len(new_tokens[slot])), outputs + 1 + len(sequence.draft)
                admitted.add(ticket)
        cache.copy_beginnings(starts)
        self.waiting = deque(entry for entry in self.waiting if entry[0] not in admitted)
        return new_tokens


class PlainDecoder:
    """Left-padded batches through `generate`, for any model that transformers runs."""

    def __init__(self, network: Network, batch_size: int, room: Room) -> None:
        from transformers import GenerationConfig

        self.network = network
        self.batch_size, self._room = batch_size, room
        self.waiting: deque[tuple[int, Completion]] = deque()
        # The checkpoint's own settings may ask for penalties or sampling.
        network.module.generation_config = GenerationConfig(pad_token_id=0)

    @property
    def is_idle(self) -> bool:
        return not self.waiting

    def step(self) -> list[tuple[int, Reply]]:
        if not self.waiting:
            return []
        sequences = [_Sequence(*self.waiting.popleft())]
        while (
            self.waiting
            and len(sequences) < self.batch_size
            and self._fit([*(s.work for s in sequences), self.waiting[0][1]])
        ):
            sequences.append(_Sequence(*self.waiting.popleft()))
        prompts = [sequence.work.prompt for sequence in sequences]
        length = max(map(len, prompts))
        device = self.network.device

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            _extend_all(sequences, logits)
            chosen = torch.tensor([(sequence.generated or [0])[-1] for sequence in sequences], device=device)
            return torch.zeros_like(logits).scatter_(1, chosen[:, None], 1.0)

        def are_done(*_: Tensor, **__: object) -> Tensor:
            return torch.tensor([sequence.reply is not None for sequence in sequences], device=device)

        self.network.module.generate(
            input_ids=torch.tensor([(0,) * (length - len(ids)) + ids for ids in prompts], device=device),
            attention_mask=torch.tensor([[0] * (length - len(ids)) + [1] * len(ids) for ids in prompts], device=device),
            max_new_tokens=max(sequence.work.max_tokens for sequence in sequences),
            logits_processor=[choose],
            stopping_criteria=[are_done],
        )
        return [(sequence.ticket, sequence.reply) for sequence in sequences if sequence.reply is not None]

    def _fit(self, works: list[Completion]) -> bool:
        window = getattr(self.network.module.config.get_text_config(), "max_position_embeddings", None)
        prompts = [len(work.prompt) for work in works]
        length, turn = max(prompts) + max(work.max_tokens for work in works), self.network.longest_short_row
        # A row that turns from short to long is read again, which transformers does only for a whole batch.
        may_turn = turn is not None and min(prompts) <= turn < length
        # Padding would push a row that is near the model's length limit past it.
        return not may_turn and length <= (window or length) and self._room.holds(len(works), length)
