"""For benchmarks that choose which of their metrics to show."""

from collections.abc import Mapping
from typing import Any


def keys_in(metrics: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The metric keys that any model has, each once."""
    return list(dict.fromkeys(key for own in metrics.values() for key in own))
