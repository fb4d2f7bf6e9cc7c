"""Packs work for a worker, which may not be able to import a user's modules."""

from importlib.metadata import distributions
from typing import Any

import cloudpickle

from vestige.core.identity import users_modules


def pack(work: Any, *code: Any) -> bytes:
    """For `pickle.loads`. The user's modules that the classes and functions in `code` need travel whole."""
    for each in code:
        for module in users_modules(each):
            package = module.__name__.partition(".")[0]
            is_other_library = package != each.__module__.partition(".")[0] and any(distributions(name=package))
            if package != "__main__" and not is_other_library:
                cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(work))
