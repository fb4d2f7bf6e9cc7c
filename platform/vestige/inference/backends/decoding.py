"""Generation for the torch backend: continuous batching, and transformers' own loop as the plain version."""

from collections import deque
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vestige.core.errors import RowError
from vestige.inference.backends.base import Completion, OptionLogprobs, Reply, not_finite
from vestige.inference.backends.key_value_cache import KeyValueCache
from vestige.models.network import Network
from vestige.models.renderer import shared_length

_PREFILL_TOKENS = 2048
_WORTH_WAITING_TOKENS = 64


@dataclass
class _Sequence:
    ticket: int
    work: Completion
    generated: list[int] = field(default_factory=list)
    reply: Reply | None = None

    def __post_init__(self) -> None:
        # Its own stream, so that a sample does not depend on what else is in the batch.
        self._random = torch.Generator().manual_seed(self.work.seed)

    def extend(self, logits: Tensor, likeliest: int, is_finite: bool) -> None:
        if not is_finite:
            self.reply = not_finite()
            return
        if self.work.options:
            self.reply = OptionLogprobs(logits.float().log_softmax(-1)[list(self.work.options)].tolist())
            return
        if self.work.temperature > 0:
            probs = (logits.float() / self.work.temperature).softmax(-1).cpu()
            likeliest = int(torch.multinomial(probs, 1, generator=self._random))
        self.generated.append(likeliest)
        if self.work.is_finished(self.generated):
            self.reply = self.generated


def _extend_all(sequences: list[_Sequence], logits: Tensor) -> None:
    best, tokens = logits.max(-1)
    for sequence, row, token, is_finite in zip(
        sequences, logits, tokens.tolist(), best.isfinite().tolist(), strict=True
    ):
        if sequence.reply is None:
            sequence.extend(row, token, is_finite)


class CachedDecoder:
    """A finished sequence gives up its slot at once, and a new one starts from the longest prefix in any slot."""

    def __init__(self, network: Network, batch_size: int) -> None:
        self.network = network
        self.waiting: deque[tuple[int, Completion]] = deque()
        self._cache = KeyValueCache(batch_size, network.device)
        self._running: dict[int, _Sequence] = {}

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self._running

    def step(self) -> list[tuple[int, Reply]]:
        free = [slot for slot in range(len(self._cache.tokens)) if slot not in self._running]
        # Each pass reads all the weights, so prompts are read several at a time.
        admits = self.waiting and len(free) >= min(len(self.waiting), max(1, len(self._cache.tokens) // 8))
        new_tokens = self._admit(free) if admits else {}
        if not new_tokens:
            new_tokens = {slot: sequence.generated[-1:] for slot, sequence in sorted(self._running.items())}
        if not new_tokens:
            return []
        layout = self._cache.extend(new_tokens)
        logits = self.network.module(
            input_ids=layout.tokens[None],
            position_ids=layout.positions[None],
            layout=layout,
            use_cache=False,
            logits_to_keep=layout.last,
        ).logits[0]
        _extend_all([self._running[slot] for slot in new_tokens], logits)
        finished = [(slot, sequence) for slot, sequence in self._running.items() if sequence.reply is not None]
        for slot, sequence in finished:
            del self._running[slot]
            if isinstance(sequence.reply, RowError):
                self._cache.wipe(slot)
        return [(sequence.ticket, sequence.reply) for _, sequence in finished if sequence.reply is not None]

    def _admit(self, free: list[int]) -> dict[int, list[int]]:
        """Gives slots to waiting prompts, and returns the tokens that each still has to read."""
        new_tokens: dict[int, list[int]] = {}
        # The very first prompt goes alone: the others then copy the system prompt from it.
        room = len(free) if any(self._cache.tokens) else 1
        # Later turns first take back their own slots, before anything overwrites them.
        for in_place in (True, False):
            for ticket, work in sorted(self.waiting, key=lambda entry: not entry[1].follows_up):
                is_full = len(new_tokens) * max(map(len, new_tokens.values()), default=0) >= _PREFILL_TOKENS
                if is_full or len(new_tokens) == room or (in_place and not work.follows_up):
                    break
                # The last token is always read, for its logits.
                shared = [shared_length(held, work.prompt[:-1]) for held in self._cache.tokens]
                donor = max(range(len(shared)), key=lambda slot: (shared[slot], slot in free))
                # What another is about to read can be copied in the next step.
                coming = (shared_length(self._running[slot].work.prompt, work.prompt) for slot in new_tokens)
                if (in_place and donor not in free) or max(coming, default=0) > shared[donor] + _WORTH_WAITING_TOKENS:
                    continue
                slot = donor if donor in free else free[0]
                free.remove(slot)
                self._cache.start_from(slot, donor, shared[donor])
                self._running[slot] = _Sequence(ticket, work)
                new_tokens[slot] = list(work.prompt[shared[donor] :])
                self.waiting.remove((ticket, work))
        return new_tokens


class PlainDecoder:
    """Left-padded batches through `generate`, for any model that transformers runs."""

    def __init__(self, network: Network, batch_size: int) -> None:
        from transformers import GenerationConfig

        self.network = network
        self.batch_size = batch_size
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
        # Rows near the model's length limit go alone: padding would push them past it.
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
        return not window or max(len(work.prompt) for work in works) + max(work.max_tokens for work in works) <= window
