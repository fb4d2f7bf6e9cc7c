"""Imports torch, transformers and Ray Train once, and forks a private Ray's workers from that.

Ray starts a new process for every actor, and the imports take ten seconds in each. They are most of a small job's time.
"""

import gc
import json
import os
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from vestige.core.environment import import_ahead, take_over_process
from vestige.runtime.on_ray.allocator import TUNABLES, apply_to_fork
from vestige.runtime.on_ray.janitor import kill_all

_LIBRARIES = (
    "ray.train",
    "transformers.modeling_layers",
    "transformers.masking_utils",
    "transformers.generation.utils",
)


@contextmanager
def fork_server(folder: Path) -> Iterator[str]:
    """Yields the `py_executable` of Ray's runtime environment. Only its owner may be able to enter `folder`."""
    address = str(folder / "forks")
    # It listens from the start, so that a worker which comes before the imports are done waits for them.
    with socket.create_server(address, family=socket.AF_UNIX, backlog=128) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env={**TUNABLES, **os.environ},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    with server:
        try:
            yield shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("stand_in.py")), address])
        finally:
            _kill_descendants(server.pid)
            server.kill()


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        kill_all(psutil.Process(pid).children(recursive=True))


def _serve(listener: socket.socket) -> socket.socket:
    """Returns in each fork, with the connection to its stand-in."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Standard input closes when the driver ends, however it ends.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()
    _kill_descendants(os.getpid())
    sys.exit()


def _become_worker(stand_in: socket.socket) -> None:
    # Ray ends a worker by signalling its whole process group.
    os.setpgid(0, 0)
    outputs = socket.recv_fds(stand_in, 1, 2)[1]
    for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    sys.argv, variables, folder = json.loads(stand_in.makefile("rb").readline())
    os.environ.update(variables)
    os.chdir(folder)
    apply_to_fork(variables)
    stand_in.sendall(b"!")
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    take_over_process()
    import_ahead(*_LIBRARIES)
    # The forks then share these objects' memory, and never look for garbage among them.
    gc.freeze()
    _become_worker(_serve(socket.socket(fileno=int(sys.argv[1]))))
