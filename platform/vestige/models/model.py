"""A model as it is run: its files, the number type that it computes in, and how it is prompted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vestige.core.digests import digest
from vestige.core.files import sha256_of
from vestige.models.families import longest_short_row
from vestige.models.files import TOKENIZER_FILES, ModelFiles, read_config
from vestige.models.spec import Tags, day_of

PROMPT_VERSION = 1
"""Raised when the renderer turns the same messages into other tokens."""


@dataclass(frozen=True)
class Model:
    files: ModelFiles
    digest: str = ""
    dtype: str = "float32"
    system_prompt: str | None = None
    max_length: int | None = None
    bits: int | None = None
    """Its weights are rounded to so many bits when they are loaded."""
    frame: str = ""
    """What the renderer adds to the chat template's own prompt, to reach the place of a final answer."""
    tags: Tags | None = None
    date: str | None = None

    @property
    def identity(self) -> dict[str, Any]:
        """All about the model that can change a result."""
        return {
            "digest": self.digest,
            "dtype": self.dtype,
            "system_prompt": self.system_prompt,
            "max_length": self.max_length,
            "prompt_version": PROMPT_VERSION,
            **({"bits": self.bits} if self.bits else {}),
            **({"frame": self.frame} if self.frame else {}),
            **({"date": "its own"} if self._has_a_date else {}),
            **({"rotation": "by row"} if self.has_two_rotations else {}),
            **self._prompting,
        }

    @cached_property
    def has_two_rotations(self) -> bool:
        """Whether it may read rows on both sides of `longest_short_row`."""
        limit = longest_short_row(self.files)
        return limit is not None and (self.max_length is None or self.max_length > limit)

    @property
    def _has_a_date(self) -> bool:
        return "date_string" in str(self._template) and "strftime_now" not in str(self._template)

    @cached_property
    def _template(self) -> Any:
        folder = self.files.tokenizer_folder
        own_file, config = folder / "chat_template.jinja", folder / "tokenizer_config.json"
        if own_file.exists():
            return own_file.read_text(encoding="utf-8")
        return read_config(config).get("chat_template") if config.exists() else None

    @cached_property
    def _prompting(self) -> dict[str, str]:
        """What the job gives in place of the model's own."""
        given = self.files.tokenizer
        files = sorted({path for pattern in TOKENIZER_FILES for path in given.folder.glob(pattern)}) if given else []
        parts = {
            "tokenizer": files and digest([sha256_of(path) for path in files if path.is_file()]),
            "tags": self.tags and digest(vars(self.tags)),
            "date": self.date and f"{day_of(self.date):%Y-%m-%d}",
        }
        return {name: part for name, part in parts.items() if part}

    def prompt_format(self) -> dict[str, Any]:
        """How messages become text. It holds digests, so that results can be compared without showing a prompt."""
        template = self._template
        return {
            "chat_template": digest(template) if template else None,
            "system_prompt": None if self.system_prompt is None else digest(self.system_prompt),
            "thinking": False,
            "version": PROMPT_VERSION,
            **self._prompting,
        }
