"""The one training loop, for every method and for fine-tuning."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from vestige.core.errors import RunError
from vestige.core.watchdog import beat
from vestige.store.paths import StorePath
from vestige.training.batch import Batch, Step
from vestige.training.examples import Example
from vestige.training.learner import Learner
from vestige.training.method import Edit, Method
from vestige.training.needs import terms_of
from vestige.training.resuming import restore, save_progress
from vestige.training.saving import save_model
from vestige.training.schedule import PlannedStep
from vestige.training.task import TrainTask
from vestige.training.workbench import Workbench
from vestige.training.workers import Worker, whole

CHECKPOINT_SECONDS = 600

Point = dict[str, float]
"""One step on the training curve."""


@dataclass(frozen=True)
class Trained:
    curve: list[Point]
    work_seconds: float
    layout: str
    resumed_from: int


def train(
    task: TrainTask,
    worker: Worker,
    output: StorePath,
    scratch: StorePath,
    on_step: Callable[[Point], None] = lambda _: None,
) -> Trained:
    """Trains, from the last checkpoint in `scratch` if there is one, and saves the model to `output`."""
    if isinstance(task.method, Edit):
        return _edit(task, copy.deepcopy(task.method), worker, output, on_step)
    learner = Learner(task, worker)
    started = saved_at = time.perf_counter()
    method = copy.deepcopy(task.method)
    optimizer = make_optimizer(learner)
    beat(before_long_work=True)
    curve = restore(scratch, learner.weights, optimizer, method)
    resumed_from = len(curve)
    for point in curve:
        on_step(point)

    for step in islice(task.schedule, resumed_from, task.pause_after):
        if not (lr := method.steer(curve, step.lr)):
            break
        terms = learner.watch() | accumulate_gradients(learner, method, step)
        norm = float(whole(torch.nn.utils.clip_grad_norm_(learner.weights.values(), task.settings.max_grad_norm)))
        loss = method.total(terms["forget"], terms.get("retain", 0.0))
        if not (math.isfinite(loss) and math.isfinite(norm)):
            raise RunError(
                f"The {'gradient' if math.isfinite(loss) else 'loss'} is not finite at step {step.number} "
                f"of {task.schedule.steps}. Lower the learning rate, or train for fewer steps."
            )
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()
        learner.clear_gradients()
        method.after_step(terms.get("retain", 0.0), step.epoch)
        curve.append({"step": step.number, "loss": loss, **terms, "lr": lr, "grad_norm": norm})
        if step.number in task.snapshots:
            # Saving may draw random numbers, which a loss must not notice.
            with torch.random.fork_rng(devices=[]):
                _save(learner, worker, task.snapshots[step.number])

        every = task.settings.checkpoint_steps
        is_due = step.number % every == 0 if every else time.perf_counter() - saved_at > CHECKPOINT_SECONDS
        if (any(worker.gather(is_due)) or step.number == task.pause_after) and step.number < task.schedule.steps:
            beat(before_long_work=True)
            save_progress(scratch, learner.weights, optimizer, method, curve, worker)
            saved_at = time.perf_counter()
        on_step(curve[-1])

    work_seconds = learner.ahead_seconds + time.perf_counter() - started
    del optimizer
    if task.pause_after is None:
        _save(learner, worker, output)
    scratch.drop_copy()
    return Trained(curve, work_seconds, str(learner.layout), resumed_from)


def _edit(
    task: TrainTask, method: Edit, worker: Worker, output: StorePath, on_step: Callable[[Point], None]
) -> Trained:
    """It has no optimiser to save, so one that is interrupted starts again."""
    learner, started = Learner(task, Worker(worker.device)), time.perf_counter()
    curve: list[Point] = []

    def note(point: Point) -> None:
        curve.append({"step": len(curve) + 1, **point})
        on_step(curve[-1])

    with torch.no_grad():
        method.edit(Workbench(learner, worker, note))
    if not all(weight.isfinite().all() for weight in learner.weights.values()):
        raise RunError(f"{type(method).__name__} left weights that are not finite.")
    work_seconds = time.perf_counter() - started
    _save(learner, worker, output)
    return Trained(curve, work_seconds, str(learner.layout), 0)


def _save(learner: Learner, worker: Worker, output: StorePath) -> None:
    beat(before_long_work=True)
    save_model(learner.module, learner.task.model, output.path, worker, learner.task.settings.save_as)
    if worker.rank == 0:
        output.push()


def make_optimizer(learner: Learner) -> torch.optim.Optimizer:
    weights, settings = learner.weights.values(), learner.task.settings
    vocabulary = {learner.module.get_input_embeddings().weight, learner.module.get_output_embeddings().weight}
    matrices = [weight for weight in weights if weight.ndim > 1]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in matrices if weight not in vocabulary]},
        {"params": [w for w in matrices if w in vocabulary], "eps": learner.task.method.vocabulary_epsilon},
        # Biases and norms' scales do not decay, as in transformers' trainer.
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=settings.lr, weight_decay=settings.weight_decay, fused=learner.task.shortcuts)


def accumulate_gradients(learner: Learner, method: Method, step: PlannedStep) -> dict[str, float]:
    """Leaves the whole step's gradient on the weights, and returns its unweighted terms."""
    worker, terms = learner.worker, terms_of(method)
    weights = {"forget": method.gamma, "retain": method.retain_weight}
    totals = {name: torch.zeros((), dtype=torch.float64, device=worker.device) for name in terms}

    def loss_of(examples: dict[str, list[Example]]) -> Tensor:
        # A worker with no examples left still takes part in the exchange, with a weight of 0.
        asked = {name: own or step.examples[name][:1] for name, own in examples.items()}
        current, shares = learner.outputs_for(asked), []
        for name, own in asked.items():
            whole_step = Step(step.examples[name], current, learner.reference, learner.task.seed)
            share = terms[name](Batch(own, whole_step)) * bool(examples[name])
            totals[name] += share.detach()
            # Gradients are averaged over the workers, and the shares must add up.
            shares.append(share * (weights[name] * worker.count))
        return torch.stack(shares).sum()

    passes = learner.passes(step.examples)
    for done, examples in enumerate(passes, 1):
        with learner.parallel.accumulating(more_to_come=done < len(passes)):
            learner.parallel(partial(loss_of, examples)).backward()
    return dict(zip(terms, worker.sum(torch.stack([*totals.values()])).tolist(), strict=True))
