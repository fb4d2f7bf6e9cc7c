"""Locks that end with their holder, on a disk and on S3."""

import fcntl
import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from filelock import FileLock, Timeout

from vestige.store.paths import StorePath

_RENEWAL_SECONDS = 5
_LEASE_SECONDS = 60


@contextmanager
def locked(place: StorePath, announce: Callable[[], None] = lambda: None) -> Iterator[None]:
    """`announce` is called if it must wait."""
    if place.is_remote:
        with _leased(place, announce):
            yield
        return
    place.path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(place.path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        announce()
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _leased(folder: StorePath, announce: Callable[[], None]) -> Iterator[None]:
    """S3 has no locks, but lists what was just written. So whoever finds only their own claim holds the lease."""
    claim = folder / uuid.uuid4().hex
    if not _is_alone(claim):
        announce()
        while not _is_alone(claim):
            time.sleep(random.uniform(1, 3))
    released = Event()

    def renew() -> None:
        while not released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                claim.write(b"held")

    renewer = Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        claim.remove()


def _is_alone(claim: StorePath) -> bool:
    claim.write(b"held")
    times = {entry.place: entry.modified for entry in claim.parent.files()}
    # By the server's clock, a dead job's claim runs out.
    is_alone = all(place == claim or times[claim] - modified > _LEASE_SECONDS for place, modified in times.items())
    if not is_alone:
        claim.remove()
    return is_alone


def is_held(place: StorePath) -> bool:
    """Whether a living process holds this lock. Looking changes nothing on a disk."""
    if place.is_remote:
        claim = place / uuid.uuid4().hex
        is_free = _is_alone(claim)
        claim.remove()
        return not is_free
    try:
        with place.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
