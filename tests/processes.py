"""The `vestige` command and a local cluster, as processes of their own."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).parents[1]
VESTIGE = [sys.executable, "-m", "vestige"]
# A range for each test process, below the ports that the kernel may give to any socket before ours is bound.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_FIRST_PORT = (26_000 if find_spec("vllm") else 20_000) + 200 * _WORKER
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 200))


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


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
        # A Ray worker has a process group of its own, and can outlive its node with all its memory.
        family = family_of(process)
        process.terminate()
        try:
            process.wait(60)
        finally:
            kill_all(family)


def family_of(process):
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return []


def kill_all(family):
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()


@contextmanager
def local_cluster(*options):
    """Yields the environment in which `ray job submit` reaches it."""
    port, token = free_port(), secrets.token_hex(32)
    environment = os.environ | {"RAY_AUTH_TOKEN": token, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ports = ["--port", free_port(), "--dashboard-port", port, "--dashboard-agent-listen-port", free_port()]
    with running(
        [ROOT / "cluster" / "local.sh", *ports, *options], env=environment, stdout=subprocess.DEVNULL
    ) as script:
        address = f"http://127.0.0.1:{port}"
        wait_for(lambda: answers(f"{address}/api/version", headers={"Authorization": f"Bearer {token}"}))
        yield environment | {"RAY_API_SERVER_ADDRESS": address, "HEAD": f"127.0.0.1:{ports[1]}"}
        # Asked to stop, Ray waits 30 seconds for its nodes to drain.
        kill_all(family_of(script)[1:])


# `ray start` joins a cluster only on the machine's outside address.
_NODE = """
import sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = {"dashboard_agent_listen_port": 0, "min_worker_port": 0, "max_worker_port": 0}
Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, temp_dir=sys.argv[2], **ports), head=False)
print("joined", flush=True)
time.sleep(3600)
"""


@contextmanager
def further_node(environment, home):
    """With one CPU, and a home and a cache folder of its own, as on another machine."""
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    own = {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [sys.executable, "-c", _NODE, environment["HEAD"]]
    # Short, for the paths of its sockets.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        running([*command, folder], env=environment | own, stdout=subprocess.PIPE, text=True) as node,
    ):
        assert "joined\n" in node.stdout
        yield node


@contextmanager
def s3_server(folder):
    """SeaweedFS, with one bucket. Yields the variables by which a client reaches it."""
    folder.mkdir()
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    ports = {
        f"-{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        "weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
    ]
    command += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-volume.preStopSeconds=0",
        f"-dir={folder}",
        *(f"{k}={v}" for k, v in ports.items()),
    ]
    with running(
        command, env=os.environ | keys, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        wait_for(lambda: answers(f"http://127.0.0.1:{ports['-s3.port']}/status"))
        requests.post(f"http://127.0.0.1:{ports['-filer.port']}/buckets/bucket/", timeout=30).raise_for_status()
        yield keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}"}
        # Asked to stop, it takes 25 seconds.
        server.kill()


def submit(environment, *words):
    command = ["ray", "job", "submit", "--runtime-env", "cluster/runtime_env.yaml", "--", "python", "-m", "vestige"]
    done = subprocess.run([*command, *map(str, words)], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_all_end(processes):
    def living():
        found = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                found += [process.cmdline()] if process.is_running() and process.status() != "zombie" else []
        return found

    with suppress(AssertionError):
        wait_for(lambda: not living(), 20)
    assert not living(), living()
