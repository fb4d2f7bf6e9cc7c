"""`vestige ui`"""

import os
import socket
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress

import psutil

from vestige.core.console import say
from vestige.core.errors import InputError, require
from vestige.store.layout import Store, tracking_uri


def main(arguments: Namespace) -> int:
    store = Store.open(arguments.store)
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {arguments.port} ({error}). Choose another with --port.") from error
    require(
        store.tracking.exists(), f"The store {store.root} has no runs yet. Run a job, or name a store with --store."
    )
    say(f"Serving MLflow for {store.root} at http://127.0.0.1:{arguments.port} until Ctrl-C.")
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", tracking_uri(store.tracking)]
    command += ["--host", "127.0.0.1", "--port", str(arguments.port), "--workers", "1", "--no-serve-artifacts"]
    command += [
        "--uvicorn-opts",
        "--log-level warning",
        "--default-artifact-root",
        (store.tracking / "artifacts").as_uri(),
    ]
    # The job runners take over a gigabyte, and the UI does not need them.
    server = subprocess.Popen(command, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
    try:
        return 1 if server.wait() else 0
    except KeyboardInterrupt:
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            psutil.wait_procs(family, timeout=10)
        return 0
