"""This machine's GPUs, and their memory."""

import subprocess
import sys
from pathlib import Path

from vestige.core.environment import collect_garbage

# NVIDIA's driver, AMD's, and WSL's.
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def has_local_gpu() -> bool:
    # Importing torch takes seconds, and a run that finds everything stored needs it for nothing else.
    if sys.platform == "linux" and not any(Path(driver).exists() for driver in _DRIVERS):
        return False
    import torch

    return torch.cuda.device_count() > 0


def local_gpu_bytes() -> int | None:
    """Of the smallest. Asking torch would make this process hold memory on it."""
    asked = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        return min(map(int, subprocess.run(asked, capture_output=True, check=True, timeout=60).stdout.split())) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def free_memory() -> None:
    """Between two models in one process."""
    collect_garbage()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
