"""Unlearn data from a language model, then find what is left of it.

The public interface is the `__all__` of this package, and of `data`, `inference`, `metrics` and `workflows`.
Everything else is internal.
"""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so a process loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
