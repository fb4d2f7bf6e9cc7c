"""Keeps two jobs from making the same thing at once."""

import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from filelock import FileLock, Timeout

from vestige.core.console import say
from vestige.store.places import Place

_RENEWAL_SECONDS = 5
_LEASE_SECONDS = 60


@contextmanager
def locked(place: Place, step: str, before_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    def announce() -> None:
        say(f"{step}: waiting for another job that is doing the same")
        before_waiting()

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
def _leased(folder: Place, announce: Callable[[], None]) -> Iterator[None]:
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


def _is_alone(claim: Place) -> bool:
    claim.write(b"held")
    times = {entry.place: entry.modified for entry in claim.parent.files()}
    # By the server's clock, a dead job's claim runs out.
    is_alone = all(place == claim or times[claim] - modified > _LEASE_SECONDS for place, modified in times.items())
    if not is_alone:
        claim.remove()
    return is_alone
