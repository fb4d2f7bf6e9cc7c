"""The reference backend: transformers models, on any machine."""

from collections import deque
from math import isfinite
from operator import eq
from typing import Any

import torch

from vestige.inference.backends.base import Completion, Reply, Scoring
from vestige.inference.backends.decoding import USUAL_BATCH, CachedDecoder, PlainDecoder, Room, likeliest
from vestige.inference.backends.shared_passes import SharedPasses
from vestige.inference.episodes import Likelihood
from vestige.models.few_rows import gains_from_swapping, swap_factors
from vestige.models.model import Model
from vestige.models.network import Network, Pair, load_weights
from vestige.models.quantization import quantize
from vestige.models.sizes import cache_bytes_a_token

# Bounds on one scoring pass: the padded tokens that attention sees, and the answer tokens that get logits.
_PADDED_TOKENS = 8192
_ANSWER_TOKENS = 1024
_MOST_SCORINGS, _SHORT_ANSWER = 512, 16
_ROWS_ON_A_CPU, _CACHED_LOGITS = 192, 2**19
_USUAL_TOKENS = 256
_CACHE_BYTES_ON_A_CPU, _MOST_CACHE_BYTES_ON_A_CPU = 3 * 2**29, 2**32


class TorchBackend:
    def __init__(self, network: Network, batch_size: int = USUAL_BATCH) -> None:
        self.network = network
        self.batch_size = batch_size
        self._decoder = (CachedDecoder if network.packs else PlainDecoder)(network, batch_size, _room(network))
        self._scorings: deque[tuple[int, Scoring]] = deque()
        self._gradients: deque[tuple[int, Scoring]] = deque()
        self._arrived: list[tuple[int, Completion]] = []
        self._shared = SharedPasses()
        # A smaller batch is how a job, or a retry, asks for less memory.
        self._scale = min(batch_size / USUAL_BATCH, 1 if network.device.type == "cpu" else 8)

    @classmethod
    def load(
        cls, model: Model, device: torch.device, batch_size: int | None = None, pack: bool = True
    ) -> "TorchBackend":
        module = load_weights(model.files, getattr(torch, model.dtype)).to(device)
        network = Network(quantize(module, model.bits) if model.bits else module, device, pack)
        if pack and gains_from_swapping():
            swap_factors(network.module)
        return cls(network, batch_size or default_batch_size(network.module.config, module.dtype.itemsize, device))

    def submit(self, ticket: int, work: Completion | Scoring) -> None:
        if isinstance(work, Completion):
            self._arrived.append((ticket, work))
        elif work.for_gradient:
            self._gradients.append((ticket, work))
        else:
            self._scorings.append((ticket, work))
            self._shared.expect(work)

    def step(self) -> list[tuple[int, Reply]]:
        if self._gradients:
            ticket, work = self._gradients.popleft()
            return [(ticket, self._gradient_norm(work))]
        return self._infer()

    @torch.enable_grad()
    def _gradient_norm(self, work: Scoring) -> float:
        weights = [weight.requires_grad_() for weight in self.network.module.parameters() if weight.is_floating_point()]
        logits, rows = self.network.logits([Pair(work.prompt, work.answer)])
        loss = torch.nn.functional.cross_entropy(logits[rows].float(), torch.tensor(work.answer, device=logits.device))
        gradients = torch.autograd.grad(loss, weights, allow_unused=True)
        return float(torch.stack([each.float().norm() for each in gradients if each is not None]).mean())

    @torch.inference_mode()
    def _infer(self) -> list[tuple[int, Reply]]:
        arrived, self._arrived = self._arrived, []
        self._decoder.waiting += [each for each in arrived if not (self.network.packs and self._shared.hold(*each))]
        # A few scorings wait for company while there is generating to do.
        is_awaited = self._decoder.is_idle or (self._shared.holds_any and not self._decoder.waiting)
        if len(self._scorings) >= self.batch_size or (self._scorings and is_awaited):
            return self._score(self._take_scorings())
        return self._decoder.step()

    def _take_scorings(self) -> list[tuple[int, Scoring]]:
        taken: list[tuple[int, Scoring]] = []
        longest = rows = answers = 0
        in_blocks = self.network.packs and self.network.device.type == "cpu"
        while self._scorings:
            work = self._scorings[0][1]
            # The rivals of one value are a few more nodes of its prompt's tree.
            if not (in_blocks and taken and len(work.answer) <= _SHORT_ANSWER and work.prompt == taken[-1][1].prompt):
                rows, answers = rows + 1, answers + len(work.answer)
            longest = max(longest, len(work.prompt) + len(work.answer))
            size = max(longest * rows / _PADDED_TOKENS, answers / _ANSWER_TOKENS, len(taken) / _MOST_SCORINGS)
            if taken and size > self._scale:
                break
            taken.append(self._scorings.popleft())
        return taken

    def _score(self, batch: list[tuple[int, Scoring]]) -> list[tuple[int, Reply]]:
        logprobs, choices, standardised = self._read([work for _, work in batch])
        sizes = [len(work.answer) for _, work in batch]
        columns = (values.cpu().split(sizes) for values in (logprobs, choices, standardised))
        replies: list[tuple[int, Reply]] = []
        for (ticket, work), *values in zip(batch, *columns, strict=True):
            own, top, standard = (each.tolist() for each in values)
            is_finite = all(map(isfinite, own))
            if not is_finite and len(batch) > 1:
                # Masking does not hide a NaN, so it may be another's.
                replies += self._score([(ticket, work)])
                continue
            is_top = list(map(eq, top, work.answer))
            replies.append((ticket, Likelihood(own, is_top, standard if work.whole_distribution else None)))
            for held, result in self._shared.release(work, top if is_finite else ()):
                if isinstance(result, Completion):
                    self._decoder.waiting.append((held, result))
                else:
                    replies.append((held, result))
        return replies

    def _read(self, works: list[Scoring]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each answer token: its log-probability, the model's own choice there, and the former standardised."""
        device, whole = self.network.device, any(work.whole_distribution for work in works)
        # Large logits of ever different sizes would leave holes in the heap that no later ones fit.
        size = _ROWS_ON_A_CPU if device.type == "cpu" else _ANSWER_TOKENS
        slices, rows = self.network.sliced_logits([Pair(work.prompt, work.answer) for work in works], size)
        targets = torch.tensor([token for work in works for token in work.answer], device=device)
        chosen, choices, moments = torch.zeros(len(rows), device=device), [], []
        for number, logits in enumerate(slices):
            chosen = chosen.where(rows // size != number, logits[(rows % size).clamp(max=len(logits) - 1), targets])
            choices.append(likeliest(logits))
            # In parts that stay in the processor's cache.
            parts = logits.split(max(1, _CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else size)
            moments += [_moments(part.float(), whole) for part in parts]
            del logits, parts
        total, mean, deviation = torch.cat(moments)[rows].unbind(1)
        return chosen - total, torch.cat(choices)[rows], (chosen - total - mean) / deviation


def default_batch_size(config: Any, itemsize: int, device: torch.device) -> int:
    """As many sequences as have room for their keys, values and logits: on a GPU, in a third of its free memory."""
    on_gpu = device.type == "cuda"
    room = torch.cuda.mem_get_info(device)[0] // 3 if on_gpu else _CACHE_BYTES_ON_A_CPU
    each = _USUAL_TOKENS * cache_bytes_a_token(config, itemsize) + 16 * config.get_text_config().vocab_size
    return int(min(max(room // each, USUAL_BATCH), 1024 if on_gpu else 256))


def _room(network: Network) -> Room:
    """On a GPU, two thirds of its free memory."""
    on_gpu = network.device.type == "cuda"
    most = 2 * torch.cuda.mem_get_info(network.device)[0] // 3 if on_gpu else _MOST_CACHE_BYTES_ON_A_CPU
    each = cache_bytes_a_token(network.module.config, network.module.dtype.itemsize)
    return Room(most // each, (most if on_gpu else min(most, _CACHE_BYTES_ON_A_CPU)) // each)


def _moments(logits: torch.Tensor, whole: bool) -> torch.Tensor:
    """For each row: the log of the normaliser, and if asked the mean and deviation of log p under p."""
    if not whole:
        total = logits.logsumexp(-1)
        return torch.stack([total, torch.zeros_like(total), torch.ones_like(total)], 1)
    highest = logits.amax(-1)
    below = logits - highest[:, None]
    odds = below.exp()
    scale = odds.sum(-1)
    mean = torch.linalg.vecdot(odds, below) / scale
    variance = torch.linalg.vecdot(odds, below.sub_(mean[:, None]).square_()) / scale
    # A certain prediction has no spread to divide by.
    return torch.stack([highest + scale.log(), mean - scale.log(), variance.clamp_min(1e-6).sqrt()], 1)
