"""A MODEL, as a job names it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from vestige.core.errors import require
from vestige.core.locations import PathOrHubId


@dataclass(frozen=True)
class Trust:
    """What a job allows that can run a stranger's code."""

    code: bool = False
    pickles: bool = False


UNTRUSTED = Trust()


@dataclass(frozen=True)
class ModelSpec:
    path: PathOrHubId
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    system_prompt: str | None = None
    max_length: int | None = None
    backend: Literal["auto", "vllm", "torch", "openai"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    trust_remote_code: bool | None = None
    allow_pickle: bool | None = None

    shorthand: ClassVar[str] = "path"

    def __post_init__(self) -> None:
        require(self.max_length is None or self.max_length > 1, "max_length must be at least 2.")
        if self.is_api:
            require(self.backend in (None, "auto", "openai"), "base_url and api_key_env are for the openai backend.")
            url = urlsplit(self.base_url or "https://host")
            require(
                url.scheme in ("http", "https") and bool(url.netloc), "base_url must look like http://host:8000/v1."
            )
            require("@" not in url.netloc and not url.query, "base_url must hold no password or key. Use api_key_env.")
            require(
                (self.api_key_env or "_").isidentifier(), "api_key_env is the name of a variable, not the key itself."
            )

    @property
    def is_api(self) -> bool:
        return bool(self.backend == "openai" or self.base_url or self.api_key_env)

    @property
    def trust(self) -> Trust:
        return Trust(bool(self.trust_remote_code), bool(self.allow_pickle))

    @staticmethod
    def verbatim_keys(given: Mapping[str, Any]) -> tuple[str, ...]:
        """A server's name for a model is no path."""
        return (
            ("path",) if given.get("base_url") or given.get("api_key_env") or given.get("backend") == "openai" else ()
        )

    def run_like(self, other: "ModelSpec") -> "ModelSpec":
        """This model, with the other's settings where it has none."""
        unset = [key for key in ("dtype", "system_prompt", "max_length", "backend") if getattr(self, key) is None]
        if self.is_api or other.is_api:
            unset = [key for key in unset if key == "system_prompt"]
        return replace(self, **{key: getattr(other, key) for key in unset})
