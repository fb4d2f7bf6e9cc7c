"""Settings of the whole process, above all those that keep our dependencies from reporting usage."""

import ctypes
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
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

QUIET = {
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Ray would answer SIGTERM with a crash dump.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    # transformers would look on the hub for code to run in place of its own layers.
    "USE_HUB_KERNELS": "0",
    "VLLM_LOGGING_LEVEL": "WARNING",
}


def silence_dependencies() -> None:
    """Call this before importing them: most read these variables once."""
    os.environ.update(NO_TELEMETRY)
    set_defaults(QUIET)


def keep_freed_memory() -> None:
    """glibc would hand each layer's tensors back to the system. Fetching them again takes a fifth of a CPU's pass."""
    if _GLIBC:
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            _GLIBC.mallopt(option, 2**30)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def set_defaults(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)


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
