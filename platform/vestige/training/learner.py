"""Sets a model up for training on one worker, and computes ahead what will not change."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from vestige.models.network import Network, Pair, load_weights, merged
from vestige.training.examples import Example
from vestige.training.memory import GB, Layout
from vestige.training.outputs import NetworkOutputs, ReferenceOutputs
from vestige.training.schedule import divide, micro_batch_size
from vestige.training.task import TrainTask
from vestige.training.trainable import choose_trainable, frozen_depth
from vestige.training.workers import Spread, Worker

_FROZEN_STATES_BYTES = 2 * GB


class Learner:
    def __init__(self, task: TrainTask, worker: Worker) -> None:
        self.task, self.worker = task, worker
        module = load_weights(task.model.files, task.load_dtype)
        if task.model.files.base:
            module = merged(module)
        self.module = choose_trainable(module, task.settings, task.needs, task.seed)
        self.layout = self._choose_layout()
        network = Network(self.module, worker.device, task.shortcuts)
        needs_model = task.needs.reference_model or not task.shortcuts
        twin = self._frozen_twin(network) if needs_model and not task.settings.lora else None
        self.spread = Spread(network, worker, self.layout, task.half)
        self.current = NetworkOutputs(network)
        self.weights = {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}

        started = time.perf_counter()
        self._embedding = network.module.get_input_embeddings()
        if network.packs and worker.count == 1 and self._embedding.weight.requires_grad:
            # A pass then adds its few rows to one lasting gradient, instead of filling a new one for the vocabulary.
            self._embedding.sparse = True
            self._embedding.weight.grad = torch.zeros_like(self._embedding.weight)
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

    def micro_batches(self, examples: Sequence[Example]) -> list[list[Example]]:
        longest = max(example.length for example in examples)
        size = micro_batch_size(self.task.settings, longest, self.worker.device.type == "cuda")
        return divide(examples, size, self.worker.rank, self.worker.count)

    def _choose_layout(self) -> Layout:
        """The fastest that fits on every device, or else the smallest."""
        device = self.worker.device
        estimates = self.task.estimates(self.module, self.worker.count, device.type == "cuda")
        if device.type != "cuda":
            return next(iter(estimates))
        room = min(self.worker.gather(torch.cuda.get_device_properties(device).total_memory))
        return next(
            (layout for layout, size in estimates.items() if size <= room), min(estimates, key=estimates.__getitem__)
        )

    def _frozen_twin(self, network: Network) -> Spread:
        """The starting model. Unless it is sharded, it shares every weight that is not trained."""
        shared = [] if self.layout.sharded else [w for w in network.module.parameters() if not w.requires_grad]
        twin = copy.deepcopy(network.module, {id(weight): weight for weight in shared})
        if not self.layout.sharded:
            # The same number type as the weights in training, so that the two agree exactly at the start.
            for weight in twin.parameters():
                weight.data = weight.data.float() if weight.requires_grad else weight.data
        frozen = Network(twin.requires_grad_(False), self.worker.device, self.task.shortcuts)
        return Spread(frozen, self.worker, Layout(self.layout.sharded, checkpointed=False), self.task.half)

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
            logprobs = self.spread(partial(self.current.logprobs, asked)).cpu()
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
            for term, examples in step.examples.items()
            for batch in self.micro_batches(examples)
            for example in batch
            for variant in [*sorted(needs.current[term].variants), *sorted(needs.reference[term].variants)]
        )
        size = 4 * network.module.config.hidden_size * sum(pair.length for pair in uses)
        if not uses or uses.total() < 1.4 * len(uses) or size > _FROZEN_STATES_BYTES:
            return
        states: dict[Pair, Tensor] = {}
        for pairs in self._batches(list(uses), among=Worker(self.worker.device)):
            with self.spread.autocast():
                hidden = network.hidden(pairs, depth - 1, with_prompt=True).cpu()
            states |= zip(pairs, hidden.split([pair.length for pair in pairs]), strict=True)
        for each in networks:
            each.frozen_depth, each.frozen_states = depth, states

    def _batches(self, pairs: list[Pair], among: Worker) -> list[list[Pair]]:
        size = micro_batch_size(self.task.settings, max(pair.length for pair in pairs), among.device.type == "cuda")
        batches = divide([Example({"own": pair}) for pair in pairs], size, among.rank, among.count)
        return [[example.pair() for example in batch] for batch in batches]
