"""What an `Edit` works with: the weights, their gradients, and a measure of how far the model has moved."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from vestige.core.errors import RunError, require
from vestige.core.watchdog import beat
from vestige.models.merging import SavedWeights
from vestige.models.network import Pair
from vestige.training.batch import Batch, Step
from vestige.training.examples import Example
from vestige.training.learner import Learner
from vestige.training.schedule import PlannedStep
from vestige.training.workers import Worker

_MEASURED_TOKENS = 2048
_FACTOR, _NEAR, _MOST_TRIES = 8, 0.95, 40


class Workbench:
    """Every worker holds the whole model. They divide each batch, and all get its whole gradient."""

    def __init__(self, learner: Learner, worker: Worker, on_point: Callable[[dict[str, float]], None]) -> None:
        self._learner, self._worker, self._on_point = learner, worker, on_point
        self.weights: dict[str, Tensor] = {name: weight.data for name, weight in learner.weights.items()}
        """Those that the settings choose, in fp32. Change them in place."""
        self.seed = learner.task.seed

    @cached_property
    def start(self) -> Mapping[str, Tensor]:
        """The weights as they were, on the CPU. Each is read from the model's files when it is asked for."""
        return SavedWeights(self._learner.task.model.files, self.weights)

    def other(self, number: int) -> Mapping[str, Tensor]:
        """The same weights of one of the phase's `others`, read as `start` is."""
        beat(before_long_work=True)
        files = self._learner.task.others[number].files
        theirs = SavedWeights(files, self.weights)
        unlike = [name for name, own in self.weights.items() if theirs.shapes.get(name) != own.shape]
        require(not unlike, f"{files.path} has another shape than the model that is edited, as in {unlike[:1]}.")
        return theirs

    def gradients(self) -> Iterator[dict[str, Tensor]]:
        """One pass over the forget set: each batch's gradient of `forget_term`, at the weights as they then are."""
        for step in self._learner.task.schedule:
            yield self._gradient([step])

    def summed_gradient(self) -> dict[str, Tensor]:
        """The sum of `gradients()`, in the memory of one."""
        return self._gradient(self._learner.task.schedule)

    def _gradient(self, steps: Iterable[PlannedStep]) -> dict[str, Tensor]:
        learner, task, worker = self._learner, self._learner.task, self._worker
        for weight in learner.weights.values():
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        for examples in (step.examples["forget"] for step in steps):
            whole = Step(examples, learner.current, learner.reference, task.seed)
            with torch.enable_grad():
                for part in filter(None, learner.micro_batches(examples, among=worker)):
                    learner.parallel(partial(task.method.forget_term, Batch(part, whole))).backward()
        # The learner uses the embeddings' gradient again, and lets go of the others.
        lasting = learner.module.get_input_embeddings().weight
        own = {name: w.grad.clone() if w is lasting else w.grad for name, w in learner.weights.items()}
        learner.clear_gradients()
        return {name: worker.sum(gradient) for name, gradient in own.items()}

    def divergence(self) -> float:
        """The token mean of KL(start ‖ now), on about 2,048 tokens of the retained rows."""
        total = 0.0
        for pair, before in self._starting_logprobs:
            before = before.to(self._worker.device)
            total += float((before.exp() * (before - self._logprobs(pair))).sum())
        # One worker's figure, so that all take the same turn.
        return self._worker.gather(total / sum(len(pair.answer) for pair, _ in self._starting_logprobs))[0]

    def search(self, apply: Callable[[float], None], limit: float, first: float) -> float:
        """Applies the strength at which the divergence is just within a limit.

        Args:
            apply: Sets the weights for a strength. It must begin from `start` each time, so that no rounding adds up.
            limit: The most divergence that is allowed.
            first: The strength to try first.

        Returns:
            The strength that it applied.
        """
        # Before `apply`, so that no edited weight has to be set aside for it.
        self._starting_logprobs  # noqa: B018
        within, beyond, strength = 0.0, math.inf, first
        for _ in range(_MOST_TRIES):
            apply(strength)
            found = self.divergence()
            self._on_point({"strength": strength} | ({"divergence": found} if math.isfinite(found) else {}))
            if _NEAR * limit <= found <= limit:
                return strength
            within, beyond = (strength, beyond) if found < limit else (within, strength)
            strength = within * _FACTOR if math.isinf(beyond) else math.sqrt(within * beyond) or beyond / _FACTOR
        raise RunError(f"No strength gave a divergence near {limit} in {_MOST_TRIES} tries. Try another limit.")

    @cached_property
    def _starting_logprobs(self) -> list[tuple[Pair, Tensor]]:
        pairs = _first_tokens(self._learner.task.schedule.shuffled(self._learner.task.retain, "measured"))
        require(bool(pairs), "The divergence is measured on retained rows, and this phase has none.")
        edited = {}
        for name, weight in self.weights.items():
            if not weight.equal(start := self.start[name].to(weight.device)):
                edited[name] = weight.to("cpu", copy=True)
                weight.copy_(start)
        logprobs = [(pair, self._logprobs(pair).cpu()) for pair in pairs]
        for name, values in edited.items():
            self.weights[name].copy_(values)
        return logprobs

    def _logprobs(self, pair: Pair) -> Tensor:
        return self._learner.parallel(partial(self._learner.current.logits, [pair])).log_softmax(-1)


def _first_tokens(examples: Sequence[Example]) -> list[Pair]:
    pairs, room = [], _MEASURED_TOKENS
    for pair in (example.pair() for example in examples):
        if room > 0:
            pairs.append(Pair(pair.prompt, pair.answer[: min(room, _MEASURED_TOKENS // 16)]))
            room -= len(pairs[-1].answer)
    return pairs
