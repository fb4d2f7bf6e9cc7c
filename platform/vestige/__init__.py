"""Unlearn data from a language model, then find what is left of it.

The names in `__all__` are the public interface. Everything else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vestige.benchmark import Benchmark, Item
    from vestige.episodes import Generate, Probe, Score
    from vestige.errors import InputError
    from vestige.identity import stored_as
    from vestige.pipeline import run
    from vestige.training.batch import Batch
    from vestige.training.method import Method

__all__ = ["Batch", "Benchmark", "Generate", "InputError", "Item", "Method", "Probe", "Score", "run", "stored_as"]

# Imported on first use, so that `vestige --help` and the workers load only what they need.
_HOMES = {
    "Batch": "training.batch",
    "Benchmark": "benchmark",
    "Generate": "episodes",
    "InputError": "errors",
    "Item": "benchmark",
    "Method": "training.method",
    "Probe": "episodes",
    "Score": "episodes",
    "run": "pipeline",
    "stored_as": "identity",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vestige' has no attribute {name!r}")
    return getattr(import_module(f"vestige.{_HOMES[name]}"), name)
