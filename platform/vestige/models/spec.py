"""A MODEL, as a job names it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from vestige.errors import require
from vestige.locations import PathOrHubId


@dataclass(frozen=True)
class ModelSpec:
    path: PathOrHubId
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    system_prompt: str | None = None
    max_length: int | None = None
    backend: Literal["auto", "vllm", "torch"] | None = None

    shorthand: ClassVar[str] = "path"

    def __post_init__(self) -> None:
        require(self.max_length is None or self.max_length > 1, "max_length must be at least 2.")

    def run_like(self, other: "ModelSpec") -> "ModelSpec":
        """This model, with the other's settings where it has none."""
        unset = [key for key in ("dtype", "system_prompt", "max_length", "backend") if getattr(self, key) is None]
        return replace(self, **{key: getattr(other, key) for key in unset})
