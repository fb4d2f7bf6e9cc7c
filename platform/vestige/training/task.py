"""Everything that one training step needs, in a form that can be sent to the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from vestige.models.files import read_config
from vestige.models.model import Model
from vestige.store.paths import StorePath
from vestige.training import memory
from vestige.training.examples import Example
from vestige.training.method import Edit, Method
from vestige.training.needs import Needs
from vestige.training.schedule import Schedule, most_tokens
from vestige.training.settings import Strategy, TrainSettings


@dataclass(frozen=True)
class TrainTask:
    model: Model
    method: Method
    needs: Needs
    settings: TrainSettings
    forget: list[Example]
    """The examples that an epoch passes over; in fine-tuning, those to learn."""
    retain: list[Example]
    seed: int = 0
    strategy: Strategy = "auto"
    shortcuts: bool = True
    """False trains on plain padded batches with nothing computed ahead, to check the speed-ups against."""
    others: tuple[Model, ...] = ()
    """The models whose weights an edit reads."""
    snapshots: Mapping[int, StorePath] = field(default_factory=dict)
    """Where the model is also saved, by step."""
    pause_after: int | None = None
    """The step after which it saves its progress and stops, in place of saving the model."""
    watched: Sequence[Example] = ()
    """Never trained on. Their summed loss before each step is on the curve."""

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.settings, self.forget, self.retain if self.method.uses_retain else [], self.seed)

    @property
    def half(self) -> bool:
        return self.model.dtype == "bfloat16"

    @property
    def load_dtype(self) -> torch.dtype:
        """Frozen weights stay in bf16 only where that loses nothing."""
        config = read_config(self.model.files.weights_folder / "config.json")
        stored_half = (config.get("dtype") or config.get("torch_dtype")) == "bfloat16"
        return torch.bfloat16 if self.half and stored_half and not self.model.files.base else torch.float32

    @property
    def shares_passes(self) -> bool:
        """Whether forget and retain rows go through the model together."""
        return self.shortcuts and self.needs.only_logprobs and not isinstance(self.method, Edit)

    def estimates(self, module: Any, workers: int, tokens: int) -> dict[memory.Layout, int]:
        """Bytes a device for each layout that the job allows, fastest first, with micro-batches of so many tokens."""
        longest = max(example.length for example in self.forget + self.retain)
        # An edit is never sharded.
        workers = 1 if isinstance(self.method, Edit) else workers
        tokens = most_tokens(
            self.settings, longest, workers, tokens, len(self.needs.current) if self.shares_passes else 1
        )
        return {
            layout: memory.estimate_bytes(module, self.needs, layout, workers, tokens, self.half, self.method)
            for layout in memory.layouts(self.strategy, self.settings.gradient_checkpointing, workers)
        }
