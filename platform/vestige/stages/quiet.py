"""Connects to Ray without its log lines among ours."""

import logging
import os
import sys
from typing import Any

from vestige.environment import temporarily


def init_quietly(**options: Any) -> None:
    """Ray logs a harmless error for each actor pool. Told not to, it says so on standard output."""
    import ray

    level = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    sys.stdout.flush()
    output, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        with temporarily(level):
            ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        os.dup2(output, 1)
        os.close(output)
        os.close(nowhere)
