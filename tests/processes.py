"""The `vestige` command and a local cluster, as processes of their own."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import requests

ROOT = Path(__file__).parents[1]
VESTIGE = [sys.executable, "-m", "vestige"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


def answers(url, **options):
    try:
        return requests.get(url, timeout=5, **options).ok
    except requests.RequestException:
        return False


@contextmanager
def running(command, **options):
    # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen([str(word) for word in command], preexec_fn=heed_ctrl_c, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def local_cluster(*options):
    """Yields the environment in which `ray job submit` reaches it."""
    port, token = free_port(), secrets.token_hex(32)
    environment = os.environ | {"RAY_AUTH_TOKEN": token, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ports = ["--port", free_port(), "--dashboard-port", port, "--dashboard-agent-listen-port", free_port()]
    with running([ROOT / "cluster" / "local.sh", *ports, *options], env=environment, stdout=subprocess.DEVNULL):
        address = f"http://127.0.0.1:{port}"
        wait_for(lambda: answers(f"{address}/api/version", headers={"Authorization": f"Bearer {token}"}))
        yield environment | {"RAY_API_SERVER_ADDRESS": address}


def submit(environment, *words):
    command = ["ray", "job", "submit", "--runtime-env", "cluster/runtime_env.yaml", "--", "python", "-m", "vestige"]
    done = subprocess.run([*command, *map(str, words)], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
