"""Ends a worker that has made no progress for too long, so that Ray starts another in its place.

The timer is the kernel's, so it also ends a process that is stuck in a library's own code, or is stopped.
"""

import ctypes
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager

HANG_SECONDS = 1800
_MONOTONIC = 1
_armed: list[tuple[ctypes.CDLL, ctypes.c_void_p, int]] = []


@contextmanager
def watched(seconds: int) -> Iterator[None]:
    """For a worker's own process alone."""
    system, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")
    if system.timer_create(_MONOTONIC, event, ctypes.byref(timer)):
        raise OSError(ctypes.get_errno(), "The timer that guards against hangs cannot be made")
    _armed.append((system, timer, seconds))
    try:
        beat(before_long_work=True)
        yield
    finally:
        _armed.pop()
        system.timer_delete(timer)


def beat(before_long_work: bool = False) -> None:
    """A sign of progress. Loading or saving a model gets at least the default time."""
    for system, timer, seconds in _armed:
        allowed = max(seconds, HANG_SECONDS * before_long_work)
        system.timer_settime(timer, 0, struct.pack("4l", 0, 0, allowed, 0), None)
