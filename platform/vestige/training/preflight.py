"""Tries a plan against its models' tokenizers and shapes, so that bad input shows before any training."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from vestige.core.errors import InputError, first_line, require
from vestige.models.model import Model
from vestige.models.renderer import Renderer
from vestige.training.examples import render_examples
from vestige.training.lineage import Removed
from vestige.training.memory import Layout
from vestige.training.needs import find_needs
from vestige.training.planned import Training
from vestige.training.settings import Strategy
from vestige.training.task import TrainTask
from vestige.training.trainable import choose_trainable


@dataclass(frozen=True)
class Prepared:
    task: TrainTask
    shape: Any
    """The model on the meta device, with its trainable weights chosen."""

    def estimates(self, workers: int, on_gpu: bool) -> dict[Layout, int]:
        return self.task.estimates(self.shape, workers, on_gpu)

    def starting_from(self, model: Model, *others: Model) -> TrainTask:
        return replace(self.task, model=model, others=others)


def prepare(
    training: Training, root: Model, strategy: Strategy, skim: bool = False, renderer: Renderer | None = None
) -> Prepared:
    """`skim` is for a task that will not run: see `render_examples`."""
    Removed.from_model(root.files).refuse_training_on(training.learnt, training.name, training.root.path)
    try:
        require(root.dtype != "float16", "training needs the dtype float32 or bfloat16: float16 overflows.")
        renderer, settings = renderer or Renderer.of(root), training.settings
        shape = empty_model(root)
        config = shape.config.get_text_config()
        needs = find_needs(training.method, config.vocab_size, config.hidden_size)
        forget, retain = (
            render_examples(
                training.as_asked(rows), renderer, settings.chunk_tokens, needs.variants(term), training.seed, skim
            )
            if term in needs.current
            else []
            for term, rows in (("forget", training.forget), ("retain", training.retain))
        )
        task = TrainTask(root, training.method, needs, settings, forget, retain, training.seed, strategy)
        task.schedule  # noqa: B018
        # What this job trains is stored in fp32.
        shape = shape.to(task.load_dtype if training.start is training.root else torch.float32)
        with torch.device("meta"):
            return Prepared(task, choose_trainable(shape, settings, needs, training.seed))
    except InputError as error:
        raise InputError(f"{training.name}: {error}") from error


def empty_model(model: Model) -> Any:
    from transformers import AutoConfig, AutoModelForCausalLM

    folder = model.files.weights_folder
    try:
        with torch.device("meta"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=model.files.trust.code)
            return AutoModelForCausalLM.from_config(config, trust_remote_code=model.files.trust.code)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{folder} is not a causal language model that transformers knows: {first_line(error)}"
        ) from error
