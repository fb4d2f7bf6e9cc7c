"""Settings as plain values, as a job file or a stored key holds them."""

from dataclasses import fields, is_dataclass
from typing import Any


def keys_of(cls: Any) -> list[str]:
    return [field.name for field in fields(cls) if field.init]


def to_section(value: Any) -> Any:
    """Plain values from which a job's reader makes the same dataclass again."""
    if is_dataclass(value):
        return {key: to_section(getattr(value, key)) for key in keys_of(value) if getattr(value, key) is not None}
    if isinstance(value, dict):
        return {key: to_section(item) for key, item in value.items()}
    return [to_section(item) for item in value] if isinstance(value, list | tuple) else value
