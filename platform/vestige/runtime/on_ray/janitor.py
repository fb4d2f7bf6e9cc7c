"""A process that clears up after a private Ray, however the driver ends.

The driver cannot do it alone: it may be killed, and Ray ends it at once if a thread calls Ray while that shuts down.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Entrust = Callable[[Sequence[psutil.Process]], None]


@contextmanager
def janitor(folder: Path) -> Iterator[Entrust]:
    """At the end, it kills the processes that it was entrusted with, and removes `folder`."""
    entrusted: list[psutil.Process] = []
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
            with suppress(BrokenPipeError):
                process.stdin.write(text.encode())

        def entrust(processes: Sequence[psutil.Process]) -> None:
            entrusted.extend(processes)
            send("".join(f"{each.pid}\n" for each in processes))

        try:
            yield entrust
        finally:
            # A fork of the driver would hold the pipe open, so closing it is not enough.
            send("\n")
            # A scheduler may have stopped it with the rest of the job.
            if process.wait():
                _clear_up(entrusted, folder)


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _clear_up(processes: Iterable[psutil.Process], folder: Path) -> None:
    kill_all(processes)
    shutil.rmtree(folder, ignore_errors=True)


def _read_processes() -> list[psutil.Process]:
    processes = []
    while pid := sys.stdin.readline().strip():
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    return processes


if __name__ == "__main__":
    _clear_up(_read_processes(), Path(sys.argv[1]))
