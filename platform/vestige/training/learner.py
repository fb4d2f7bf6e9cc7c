"""Sets a model up for training on one worker, and computes ahead what will not change."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from vestige.models.network import Network, Pair
from vestige.models.packing import count_nodes
from vestige.training.examples import Example
from vestige.training.memory import GB, Layout, fit
from vestige.training.outputs import NetworkOutputs, ReferenceOutputs, SharedPass
from vestige.training.saving import can_patch
from vestige.training.schedule import divide, micro_batch_size, usual_tokens
from vestige.training.task import TrainTask
from vestige.training.trainable import choose_trainable, frozen_depth, frozen_matrices, load_start
from vestige.training.workers import ParallelModel, Worker

_FROZEN_STATES_BYTES = 2 * GB


class Learner:
    def __init__(self, task: TrainTask, worker: Worker) -> None:
        self.task, self.worker = task, worker
        module = load_start(task.model.files, task.load_dtype, task.half and bool(task.settings.lora))
        self.module = choose_trainable(module, task.settings, task.needs, task.seed)
        self.layout, self._tokens, has_room = self._fit()
        if task.half and not self.layout.sharded and (task.settings.lora or can_patch(self.module, task.model.files)):
            for weight in frozen_matrices(self.module):
                weight.data = weight.data.bfloat16()
        network = Network(self.module, worker.device, task.shortcuts)
        needs_model = task.needs.reference_model or not task.shortcuts
        twin = self._frozen_twin(network) if needs_model and not task.settings.lora else None
        self.parallel = ParallelModel(network, worker, self.layout, task.half, holds_gradients=has_room)
        self.current = NetworkOutputs(network)
        self.weights = {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}

        started = time.perf_counter()
        self._embedding = network.module.get_input_embeddings()
        if network.packs and worker.count == 1 and self._embedding.weight.requires_grad:
            _use_sparse_gradients(self._embedding)
        if task.shortcuts and network.packs and not self.layout.sharded:
            self._store_frozen_states([network, *([twin.network] if twin else [])])
        known = {} if needs_model else self._reference_logprobs()
        self.ahead_seconds = time.perf_counter() - started
        if twin:
            self.reference = ReferenceOutputs(worker.device, known, NetworkOutputs(twin.network), run=twin)
        elif needs_model:
            self.reference = ReferenceOutputs(worker.device, known, self.current, run=self._without_adapters)
        else:
            self.reference = ReferenceOutputs(worker.device, known)

    def clear_gradients(self) -> None:
        for weight in self.weights.values():
            lasts = weight is self._embedding.weight and self._embedding.sparse
            weight.grad = weight.grad.zero_() if lasts else None

    @torch.no_grad()
    def watch(self) -> dict[str, float]:
        if not (pairs := [example.pair() for example in self.task.watched]):
            return {}
        loss = -self.parallel(partial(self.current.logprobs, pairs)).double().sum()
        # All workers must steer by the very same number.
        return {"watched": float(self.worker.sum(loss)) / self.worker.count}

    def micro_batches(self, examples: Sequence[Example], among: Worker | None = None) -> list[list[Example]]:
        among = among or self.worker
        return divide(examples, self._size(examples), among.rank, among.count)

    def passes(self, examples: Mapping[str, Sequence[Example]]) -> list[dict[str, list[Example]]]:
        """This worker's micro-batches, by term. Every worker has the same number, so some may be empty."""
        size = self._size([example for own in examples.values() for example in own]) // len(examples)
        if not (self.task.shares_passes and size):
            return [{term: part} for term, own in examples.items() for part in self.micro_batches(own)]
        size = next((larger for larger in (2 * size, 3 * size // 2) if self._packs_into_budget(examples, larger)), size)
        return _shared_passes(examples, size, self.worker.rank, self.worker.count)

    def outputs_for(self, examples: Mapping[str, Sequence[Example]]) -> NetworkOutputs:
        """For one pass."""
        if not self.task.shares_passes:
            return self.current
        return SharedPass(self.current.network, self._shared_pairs(examples))

    def _size(self, examples: Sequence[Example]) -> int:
        return micro_batch_size(self.task.settings, max(example.length for example in examples), self._tokens)

    def _packs_into_budget(self, examples: Mapping[str, Sequence[Example]], size: int) -> bool:
        """Without padding and repeated beginnings, more examples fit. A GPU's budget comes from padded estimates."""
        if self.task.settings.micro_batch_size or self.worker.device.type != "cpu" or not self.current.network.packs:
            return False
        # Every worker must come to the same size.
        passes = [
            each
            for rank in range(self.worker.count)
            for each in _shared_passes(examples, size, rank, self.worker.count)
        ]
        return all(
            count_nodes(pair.tokens[:-1] for pair in self._shared_pairs(each)) <= self._tokens for each in passes
        )

    def _shared_pairs(self, examples: Mapping[str, Sequence[Example]]) -> list[Pair]:
        variants = {term: sorted(self.task.needs.current[term].with_gradients) for term in examples}
        return [each.pair(variant) for term, own in examples.items() for variant in variants[term] for each in own]

    def _fit(self) -> tuple[Layout, int, bool]:
        """The layout, the tokens of a micro-batch, and whether there is room for all gradients unsharded besides."""
        device, estimates = self.worker.device, partial(self.task.estimates, self.module, self.worker.count)
        if device.type != "cuda":
            return next(iter(estimates(usual_tokens(False)))), usual_tokens(False), True
        torch.cuda.empty_cache()
        room = min(self.worker.gather(torch.cuda.mem_get_info(device)[0]))
        layout, tokens, size = fit(estimates, room)
        return layout, tokens, size + 4 * sum(w.numel() for w in self.module.parameters() if w.requires_grad) <= room

    def _frozen_twin(self, network: Network) -> ParallelModel:
        """The starting model. Unless it is sharded, it shares every weight that is not trained."""
        weights = list(network.module.parameters())
        if self.layout.sharded:
            # Sharding copies a worker's own part, layer by layer. Until then, both read the one mapped file.
            shared = {id(weight): nn.Parameter(weight.data) for weight in weights}
        else:
            shared = {id(weight): weight for weight in weights if not weight.requires_grad}
        twin = copy.deepcopy(network.module, shared)
        if not self.layout.sharded:
            # The same number type as the weights in training, so that the two agree exactly at the start.
            for weight in twin.parameters():
                weight.data = weight.data.float() if weight.requires_grad else weight.data
        frozen = Network(twin.requires_grad_(False), self.worker.device, self.task.shortcuts)
        return ParallelModel(frozen, self.worker, Layout(self.layout.sharded, checkpointed=False), self.task.half)

    def _without_adapters(self, compute: Callable[[], Tensor]) -> Tensor:
        """Under LoRA the starting model is the model itself, so the base weights are held once."""
        # peft's own switch also changes which weights need gradients, which DDP and FSDP2 cannot follow mid-pass.
        adapted = [part for part in self.module.modules() if hasattr(part, "lora_A")]
        for part in adapted:
            part._disable_adapters = True
        try:
            return compute()
        finally:
            for part in adapted:
                part._disable_adapters = False

    @torch.no_grad()
    def _reference_logprobs(self) -> dict[Pair, Tensor]:
        """Computed before the first update, in place of a second model."""
        wanted = {
            example.pair(variant): None
            for step in self.task.schedule
            for term, examples in step.examples.items()
            for variant in sorted(self.task.needs.reference[term].variants)
            for example in examples
        }
        known: dict[Pair, Tensor] = {}
        for pairs in self._batches(list(wanted), among=self.worker) if wanted else []:
            # A sharded model needs every worker in every pass.
            asked = pairs or [next(iter(wanted))]
            logprobs = self.parallel(partial(self.current.logprobs, asked)).cpu()
            known |= zip(pairs, logprobs.split([len(pair.answer) for pair in asked]), strict=False)
        return {pair: values for part in self.worker.gather(known) for pair, values in part.items()}

    @torch.no_grad()
    def _store_frozen_states(self, networks: list[Network]) -> None:
        """Runs the frozen bottom layers once for each of this worker's examples, where that saves work."""
        network, needs = networks[0], self.task.needs
        depth = frozen_depth(self.module)
        if not depth:
            return
        uses = Counter(
            example.pair(variant)
            for step in self.task.schedule
            for examples in self.passes(step.examples)
            for term, batch in examples.items()
            for example in batch
            for variant in [*sorted(needs.current[term].variants), *sorted(needs.reference[term].variants)]
        )
        size = 4 * network.module.config.hidden_size * sum(pair.length for pair in uses)
        if not uses or uses.total() < 1.4 * len(uses) or size > _FROZEN_STATES_BYTES:
            return
        states: dict[Pair, Tensor] = {}
        for pairs in self._batches(list(uses), among=Worker(self.worker.device)):
            with self.parallel.autocast():
                hidden = network.hidden(pairs, depth - 1, with_prompt=True).cpu()
            states |= zip(pairs, hidden.split([pair.length for pair in pairs]), strict=True)
        for each in networks:
            each.frozen_depth, each.frozen_states = depth, states

    def _batches(self, pairs: list[Pair], among: Worker) -> list[list[Pair]]:
        batches = self.micro_batches([Example({"own": pair}) for pair in pairs], among)
        return [[example.pair() for example in batch] for batch in batches]


def _shared_passes(
    examples: Mapping[str, Sequence[Example]], size: int, rank: int, workers: int
) -> list[dict[str, list[Example]]]:
    parts = [divide(own, size, rank, workers) for own in examples.values()]
    return [dict(zip(examples, each, strict=True)) for each in zip(*parts, strict=True)]


def _use_sparse_gradients(embedding: nn.Embedding) -> None:
    """A pass then adds its few rows to one lasting gradient, instead of filling a new one for the vocabulary."""
    own, alias = embedding.weight, nn.Parameter(embedding.weight.data)
    embedding.sparse = True
    own.grad = alias.grad = torch.zeros_like(own)
    # Autograd would copy a tied head's whole gradient to add those rows to it, so they go by another name.
    embedding.register_forward_pre_hook(lambda *_: setattr(embedding, "weight", alias))
    embedding.register_forward_hook(lambda *_: setattr(embedding, "weight", own), always_call=True)
