"""Tables of rows, and their splits."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so a process loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
