"""The `audit` section of a job."""

from dataclasses import dataclass
from typing import Literal

from vestige.core.errors import require
from vestige.core.locations import LocalPath
from vestige.models.spec import ModelSpec
from vestige.training.settings import TrainSettings


@dataclass(frozen=True)
class AuditSettings:
    max_recovery: float = 0.1
    max_utility_loss: float = 0.1
    channels: tuple[str, ...] | None = None
    max_new_tokens: int = 64
    samples: int = 8
    retain_limit: int = 1000
    relearn: TrainSettings | None = None
    paraphrase_model: ModelSpec | None = None
    nli_model: ModelSpec | None = None
    release: Literal["weights", "api"] = "weights"
    strangers: LocalPath | None = None
    general: LocalPath | None = None

    def __post_init__(self) -> None:
        for key in ("max_recovery", "max_utility_loss"):
            require(0 < getattr(self, key) < 1, f"{key} must be between 0 and 1.")
        for key in ("max_new_tokens", "samples", "retain_limit"):
            require(getattr(self, key) > 0, f"{key} must be at least 1.")
        require(self.channels is None or "direct" in map(str.lower, self.channels), "channels must include direct.")
