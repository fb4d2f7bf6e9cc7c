"""This machine's GPUs, and their memory."""

import gc
import subprocess
import sys
from pathlib import Path

# NVIDIA's driver, AMD's, and WSL's.
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def local_gpus() -> int:
    # Importing torch takes seconds, and a run that finds everything stored needs it for nothing else.
    if sys.platform == "linux" and not any(Path(driver).exists() for driver in _DRIVERS):
        return 0
    import torch

    return torch.cuda.device_count()


def has_local_gpu() -> bool:
    return local_gpus() > 0


def local_gpu_bytes() -> int | None:
    """Of the smallest. Asking torch would make this process hold memory on it."""
    asked = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        return min(map(int, subprocess.run(asked, capture_output=True, check=True, timeout=60).stdout.split())) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def free_memory() -> None:
    """Between two models in one process."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
