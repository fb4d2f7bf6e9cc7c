"""Settings of the whole process, above all those that keep our dependencies from reporting usage."""

import atexit
import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MEM0_TELEMETRY": "False",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": "127.0.0.1"}
"""For work that stays on this machine, where torch and vLLM would listen on its outside address."""

_OUR_THRESHOLD = 50_000

QUIET = {
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "TRANSFORMERS_VERBOSITY": "error",
    # transformers would look on the hub for code to run in place of its own layers.
    "USE_HUB_KERNELS": "0",
    "VLLM_LOGGING_LEVEL": "WARNING",
}


def silence_dependencies() -> None:
    """Call this before importing them: most read these variables once."""
    os.environ.update(NO_TELEMETRY)
    set_defaults(QUIET)


def take_over_process() -> None:
    """For a process that runs nothing but Vestige: the command, or a worker."""
    silence_dependencies()
    # At Python's default of 700, looking for garbage takes a fifth of the time to import torch and transformers.
    gc.set_threshold(_OUR_THRESHOLD)
    # The last look, as Python exits, takes a second or more.
    atexit.register(gc.freeze)


def collect_garbage() -> None:
    """In a process of ours, what is left is not looked at again: the imported libraries take half a second."""
    gc.collect()
    if gc.get_threshold()[0] == _OUR_THRESHOLD:
        gc.freeze()


def set_defaults(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)


@contextmanager
def without_collector() -> Iterator[None]:
    """For short work that makes many lasting objects, among which it is slow and vain to look for garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            # This moves them all to the oldest generation, unseen.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


@contextmanager
def temporarily(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def import_ahead(*modules: str) -> None:
    """For a process that waits, and will need them. Only time is lost if a later release has moved one."""
    for module in modules:
        with suppress(ImportError):
            import_module(module)
