"""Connects to Ray without its log lines among ours, and without its handlers of signals in place of ours."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
            with _signals_kept():
                ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            caught.seek(0)
            os.write(2, b"".join(line for line in caught if _LEVEL.encode() not in line))


@contextmanager
def _signals_kept() -> Iterator[None]:
    """Ray would answer SIGTERM with a crash dump. Neither of its two handlers has a public switch."""
    from ray._private import utils

    own, utils.set_sigterm_handler = utils.set_sigterm_handler, lambda _: None
    try:
        with temporarily({"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):
            yield
    finally:
        utils.set_sigterm_handler = own


@contextmanager
def signals_deferred() -> Iterator[None]:
    """For Ray's start, which swallows an interrupt in some places, and leaves processes behind in others."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
