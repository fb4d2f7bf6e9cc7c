"""Tries a plan against its models' tokenizers and shapes, so that bad input shows before any training."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from vestige.core.errors import InputError, require
from vestige.models.model import Model
from vestige.models.network import empty_model
from vestige.models.renderer import Renderer
from vestige.training.examples import render_examples
from vestige.training.lineage import Removed
from vestige.training.memory import Layout, fit
from vestige.training.method import Learn
from vestige.training.needs import find_needs
from vestige.training.planned import Training
from vestige.training.schedule import usual_tokens
from vestige.training.settings import Strategy
from vestige.training.task import TrainTask
from vestige.training.trainable import choose_trainable


@dataclass(frozen=True)
class Prepared:
    task: TrainTask
    shape: Any
    """The model on the meta device, with its trainable weights chosen."""
    is_from_root: bool = True

    @property
    def start_dtype(self) -> torch.dtype:
        """What a job trains is stored in fp32."""
        return self.task.load_dtype if self.is_from_root else torch.float32

    def altered(self, **changes: Any) -> "Prepared":
        """With other fields of its task."""
        task = replace(self.task, **changes)
        return _with_trainable(Prepared(task, empty_model(task.model), self.is_from_root))

    def estimates(self, workers: int, on_gpu: bool) -> dict[Layout, int]:
        return self.task.estimates(self.shape, workers, usual_tokens(on_gpu))

    def least_bytes(self, workers: int) -> int:
        """With the smallest layout and micro-batch that training would fall back on."""
        return fit(partial(self.task.estimates, self.shape, workers), room=0)[2]

    def needed_bytes(self, workers: int, on_gpu: bool) -> int:
        """Only on a GPU does training fall back on a smaller layout by itself."""
        return self.least_bytes(workers) if on_gpu else next(iter(self.estimates(workers, False).values()))

    def starting_from(self, model: Model, *others: Model) -> TrainTask:
        return replace(self.task, model=model, others=others)


def prepare(
    training: Training, root: Model, strategy: Strategy, skim: bool = False, renderer: Renderer | None = None
) -> Prepared:
    """`skim` is for a task that will not run: see `render_examples`."""
    Removed.from_model(root.files).refuse_training_on(training.learnt, training.name, training.root.path)
    try:
        require(root.dtype != "float16", "training needs the dtype float32 or bfloat16: float16 overflows.")
        require(
            (quantised := root.files.quantization) in (None, "fp8") or bool(training.settings.lora),
            f"the model is quantised with {quantised}, so its weights cannot be trained. Give the unquantised one.",
        )
        require(
            isinstance(training.method, Learn)
            or not (training.settings.tokens or training.settings.until_loss or training.settings.catch_up),
            "tokens, until_loss and catch_up are for plain training: finetune, pretrain and retrain.",
        )
        renderer, settings = renderer or Renderer.of(root), training.settings
        renderer = renderer.as_prompted() if training.has_documents else renderer
        shape = empty_model(root)
        config = shape.config.get_text_config()
        needs = find_needs(training.method, config.vocab_size, config.hidden_size)
        forget, retain = (
            render_examples(
                training.as_asked(rows),
                renderer,
                settings.chunk_tokens,
                needs.variants(term),
                training.seed,
                skim,
                settings.tokens,
            )
            if term in needs.current
            else []
            for term, rows in (("forget", training.forget), ("retain", training.retain))
        )
        rows = training.as_asked(list(training.watched))
        watched = render_examples(rows, renderer, settings.chunk_tokens) if rows else []
        task = TrainTask(
            root, training.method, needs, settings, forget, retain, training.seed, strategy, watched=watched
        )
        task.schedule  # noqa: B018
        return _with_trainable(Prepared(task, shape, training.start is training.root))
    except InputError as error:
        raise InputError(f"{training.name}: {error}") from error


def _with_trainable(prepared: Prepared) -> Prepared:
    task, shape = prepared.task, prepared.shape.to(prepared.start_dtype)
    with torch.device("meta"):
        return replace(prepared, shape=choose_trainable(shape, task.settings, task.needs, task.seed))
