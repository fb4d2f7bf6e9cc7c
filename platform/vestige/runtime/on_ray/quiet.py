"""Connects to Ray without its log lines among ours."""

import logging
import os
import sys
import tempfile
from typing import Any

from vestige.core.environment import temporarily

_LEVEL = "RAY_BACKEND_LOG_LEVEL"


def init_quietly(**options: Any) -> None:
    """Ray's core logs a harmless error for each actor pool. Told not to, it logs that, which we drop."""
    import ray

    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as caught, temporarily({_LEVEL: os.environ.get(_LEVEL, "fatal")}):
        os.dup2(caught.fileno(), 2)
        try:
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            caught.seek(0)
            os.write(2, b"".join(line for line in caught if _LEVEL.encode() not in line))
