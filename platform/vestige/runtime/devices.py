"""This machine's GPUs, and their memory."""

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


def free_memory() -> None:
    """Between two models in one process."""
    collect_garbage()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
