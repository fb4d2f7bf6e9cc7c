"""The settings that every training step shares."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from vestige.core.errors import require

Strategy = Literal["auto", "ddp", "fsdp"]


@dataclass(frozen=True)
class Lora:
    r: int = 16
    alpha: float | None = None
    """Twice the rank by default."""
    modules: tuple[str, ...] | None = None
    """Names of linear modules, such as `q_proj`. By default, all in the chosen layers."""

    def __post_init__(self) -> None:
        require(0 < self.r <= 512, "r must be from 1 to 512.")
        require(self.alpha is None or self.alpha > 0, "alpha must be above 0.")
        require(self.modules != (), "modules must not be empty.")


@dataclass(frozen=True)
class TrainSettings:
    epochs: int | None = None
    """10 by default, unless `max_steps` is given."""
    max_steps: int | None = None
    lr: float = 1e-5
    batch_size: int = 32
    warmup_steps: int | None = None
    """By default one epoch, or a tenth of all steps if that is less."""
    weight_decay: float = 0.01
    max_grad_norm: float = 1.0
    layers: tuple[int, ...] | None = None
    parameters: tuple[str, ...] | None = None
    lora: Lora | None = None
    tokens: Literal["answers", "all"] | None = None
    """Those of a chat or a question that the loss counts. With it, a chat is one example; without, each turn is one."""
    until_loss: float | None = None
    """In nats a token. The rate stays until the loss is about there or has levelled off, and then cools down."""
    catch_up: float | None = None
    """In nats a token. A training whose last epoch is clearly above this goes on for a while."""
    save_as: Literal["bfloat16", "float16"] | None = None
    chunk_tokens: int = 2048
    micro_batch_size: int | None = None
    gradient_checkpointing: bool | None = None
    checkpoint_steps: int | None = None

    def __post_init__(self) -> None:
        for key in ("epochs", "max_steps", "batch_size", "micro_batch_size", "checkpoint_steps"):
            require(getattr(self, key) is None or getattr(self, key) > 0, f"{key} must be at least 1.")
        for key in ("lr", "max_grad_norm"):
            require(getattr(self, key) > 0, f"{key} must be above 0.")
        for key in ("weight_decay", "warmup_steps", "until_loss", "catch_up"):
            require((getattr(self, key) or 0) >= 0, f"{key} must not be negative.")
        for key in ("layers", "parameters"):
            require(getattr(self, key) != (), f"{key} must not be empty. Leave it out to train everything.")
        require(None in (self.until_loss, self.catch_up), "give until_loss or catch_up, and not both.")
        require(self.chunk_tokens >= 8, "chunk_tokens must be at least 8.")
        require(not (self.lora and self.parameters), "with lora, choose modules by lora.modules, not by parameters.")

    def identity(self) -> dict[str, Any]:
        """The settings that change the result. The others trade time for memory or safety."""
        ignored = ("micro_batch_size", "gradient_checkpointing", "checkpoint_steps", "evaluate_every")
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in ignored}
        values["lora"] = self.lora and vars(self.lora)
        return {key: value for key, value in values.items() if value is not None}


@dataclass(frozen=True)
class UnlearnSettings(TrainSettings):
    retain_sampling: Literal["random", "matched"] = "random"
    evaluate_every: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.evaluate_every is None or self.evaluate_every > 0, "evaluate_every must be at least 1.")
