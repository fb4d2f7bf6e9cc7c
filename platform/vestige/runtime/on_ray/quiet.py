"""Connects to Ray without its log lines among ours, and without its handlers of signals in place of ours."""

import logging
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from vestige.core.console import is_verbose


def init_quietly(thread: ThreadPoolExecutor, **options: Any) -> None:
    """In the main thread, Ray would take SIGTERM, and an interrupt would leave its start half done.

    The processes that Ray starts end with `thread`, so that must last as long as they should.
    """
    import ray

    verbose = is_verbose()
    level = logging.INFO if verbose else logging.ERROR
    starting = thread.submit(ray.init, log_to_driver=verbose, logging_level=level, **options)
    try:
        starting.result()
    finally:
        wait([starting])


def quieten(logger: str) -> None:
    logging.getLogger(logger).setLevel(logging.INFO if is_verbose() else logging.CRITICAL)
