"""A process that clears up after a private Ray, however the driver ends.

The driver cannot do it alone: it may be killed, and Ray ends it at once if a thread calls Ray while that shuts down.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Entrust = Callable[[Iterable[psutil.Process]], None]


@contextmanager
def janitor(folder: Path) -> Iterator[Entrust]:
    """At the end, it kills the processes that it was entrusted with, and removes `folder`."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:

        def send(text: str) -> None:
            assert process.stdin
            # A scheduler may have stopped it with the rest of the job.
            with suppress(BrokenPipeError):
                process.stdin.write(text.encode())

        try:
            yield lambda processes: send("".join(f"{each.pid}\n" for each in processes))
        finally:
            # A fork of the driver would hold the pipe open, so closing it is not enough.
            send("\n")


def _clear_up(folder: str) -> None:
    entrusted = []
    while pid := sys.stdin.readline().strip():
        with suppress(psutil.NoSuchProcess):
            entrusted.append(psutil.Process(int(pid)))
    for process in entrusted:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(sys.argv[1])
