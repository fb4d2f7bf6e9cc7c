"""Libraries that only some jobs need, and that are installed as extras."""

from importlib.util import find_spec

from vestige.core.errors import require


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Stops a job whose library is missing, and says what to install.

    Args:
        extra: The name of Vestige's extra that brings the library.
        module: The library's top module. It is looked for, and not imported.
        purpose: What needs it, as the start of a sentence.
    """
    require(find_spec(module) is not None, f"{purpose} needs {module}. Install it with: pip install 'vestige[{extra}]'")
