"""Connects to Ray without its log lines among ours, and without its handlers of signals in place of ours."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import Any

from vestige.core.console import is_verbose
from vestige.core.environment import temporarily

_LEVEL = "RAY_BACKEND_LOG_LEVEL"


def init_quietly(thread: ThreadPoolExecutor, **options: Any) -> None:
    """In the main thread, Ray would take SIGTERM, and an interrupt would leave its start half done.

    The processes that Ray starts end with `thread`, so that must last as long as they should.
    """
    import ray

    verbose = is_verbose()
    with nullcontext() if verbose else _core_silenced():
        level = logging.INFO if verbose else logging.ERROR
        starting = thread.submit(ray.init, log_to_driver=verbose, logging_level=level, **options)
        try:
            starting.result()
        finally:
            wait([starting])


def quieten(logger: str) -> None:
    logging.getLogger(logger).setLevel(logging.INFO if is_verbose() else logging.CRITICAL)


@contextmanager
def _core_silenced() -> Iterator[None]:
    """Ray's core logs a harmless error for each actor pool. Told not to, it logs that, which we drop."""
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as caught, temporarily({_LEVEL: os.environ.get(_LEVEL, "fatal")}):
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            caught.seek(0)
            os.write(2, b"".join(line for line in caught if _LEVEL.encode() not in line))
