"""A MODEL, as a job names it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from vestige.core.errors import InputError, require
from vestige.core.locations import PathOrHubId


@dataclass(frozen=True)
class Trust:
    """What a job allows that can run a stranger's code."""

    code: bool = False
    pickles: bool = False


UNTRUSTED = Trust()


@dataclass(frozen=True)
class Tags:
    """What stands around the turns, in place of a chat template."""

    user_start: str = ""
    user_end: str = ""
    assistant_start: str = ""
    assistant_end: str = ""
    """It follows earlier answers. The last one ends with the end token."""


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
    tokenizer: PathOrHubId | None = None
    tags: Tags | None = None
    date: str | None = None
    """The day that a chat template prints."""
    thinking_tokens: int | None = None
    """For a reasoning model behind an API: room beyond each answer's own. It is then sent no temperature."""

    shorthand: ClassVar[str] = "path"

    def __post_init__(self) -> None:
        require(self.max_length is None or self.max_length > 1, "max_length must be at least 2.")
        require(
            self.thinking_tokens is None or (self.is_api and self.thinking_tokens >= 0),
            "thinking_tokens is a number from 0 up, for a model behind an API.",
        )
        require(
            not self.is_api or not (self.tokenizer or self.tags or self.date),
            "a server has its own tokenizer, tags and date.",
        )
        day_of(self.date)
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
        shared = ("dtype", "system_prompt", "max_length", "backend", "tokenizer", "tags", "date")
        unset = [key for key in shared if getattr(self, key) is None]
        if self.is_api or other.is_api:
            unset = [key for key in unset if key == "system_prompt"]
        return replace(self, **{key: getattr(other, key) for key in unset})


def day_of(date: str | None) -> datetime:
    """By default a fixed one: today's would change every result overnight."""
    for form in ("%d %b %Y", "%Y-%m-%d"):
        with suppress(ValueError):
            return datetime.strptime(date or "01 Jan 2025", form)
    raise InputError(f"date must look like 10 Apr 2025 or 2025-04-10, and it is '{date}'.")
