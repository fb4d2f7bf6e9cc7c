"""What an `Edit` works with: the weights, their gradients, and a measure of how far the model has moved."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from vestige.core.errors import RunError, require
from vestige.core.watchdog import beat
from vestige.models.network import Pair, load_weights, merged
from vestige.training.batch import Batch, Step
from vestige.training.examples import Example
from vestige.training.learner import Learner
from vestige.training.workers import Worker

_MEASURED_TOKENS = 2048
_FACTOR, _NEAR, _MOST_TRIES = 8, 0.95, 40


class Workbench:
    """Every worker holds the whole model. They divide each batch, and all get its whole gradient."""

    def __init__(self, learner: Learner, worker: Worker, on_point: Callable[[dict[str, float]], None]) -> None:
        self._learner, self._worker, self._on_point = learner, worker, on_point
        self.weights: dict[str, Tensor] = {name: weight.data for name, weight in learner.weights.items()}
        """Those that the settings choose, in fp32. Change them in place."""
        self.start = {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}
        """As they were, on the CPU."""
        self.seed = learner.task.seed

    def other(self, number: int) -> dict[str, Tensor]:
        """The same weights of one of the phase's `others`, on the CPU."""
        beat(before_long_work=True)
        files = self._learner.task.others[number].files
        theirs = dict(merged(load_weights(files, torch.float32)).named_parameters(remove_duplicate=False))
        unlike = [name for name, own in self.weights.items() if name not in theirs or theirs[name].shape != own.shape]
        require(not unlike, f"{files.path} has another shape than the model that is edited, as in {unlike[:1]}.")
        return {name: theirs[name].data for name in self.weights}

    def gradients(self) -> Iterator[dict[str, Tensor]]:
        """One pass over the forget set: each batch's gradient of `forget_term`, at the weights as they then are."""
        learner, task, worker = self._learner, self._learner.task, self._worker
        for examples in (step.examples["forget"] for step in task.schedule):
            whole = Step(examples, learner.current, learner.reference, task.seed)
            with torch.enable_grad():
                for part in filter(None, learner.micro_batches(examples, among=worker)):
                    learner.parallel(partial(task.method.forget_term, Batch(part, whole))).backward()
            own = {
                name: torch.zeros_like(w) if w.grad is None else w.grad.clone() for name, w in learner.weights.items()
            }
            learner.clear_gradients()
            yield {name: worker.sum(gradient) for name, gradient in own.items()}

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
        now = {name: weight.to("cpu", copy=True) for name, weight in self.weights.items()}
        self._set(self.start)
        logprobs = [(pair, self._logprobs(pair).cpu()) for pair in pairs]
        self._set(now)
        return logprobs

    def _set(self, values: dict[str, Tensor]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(values[name])

    def _logprobs(self, pair: Pair) -> Tensor:
        return self._learner.parallel(partial(self._learner.current.logits, [pair])).log_softmax(-1)


def _first_tokens(examples: Sequence[Example]) -> list[Pair]:
    pairs, room = [], _MEASURED_TOKENS
    for pair in (example.pair() for example in examples):
        if room > 0:
            pairs.append(Pair(pair.prompt, pair.answer[: min(room, _MEASURED_TOKENS // 16)]))
            room -= len(pairs[-1].answer)
    return pairs
