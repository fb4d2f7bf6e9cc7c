"""This machine's GPUs, its memory and its disks."""

import gc
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from vestige.core.environment import return_freed_memory
from vestige.core.errors import RunError, first_line

# NVIDIA's driver, AMD's, and WSL's.
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
# A container's limit, under either version of cgroups.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class OutOfMemory(RunError):
    """Another try would run out too."""


def local_gpus() -> int:
    # Importing torch takes seconds, and a run that finds everything stored needs it for nothing else.
    if sys.platform == "linux" and not any(Path(driver).exists() for driver in _DRIVERS):
        return 0
    import torch

    return torch.cuda.device_count()


def has_local_gpu() -> bool:
    return local_gpus() > 0


def has_bf16_units() -> bool:
    """Whether the work would run on a processor that multiplies bf16 matrices in hardware."""
    import torch

    return not has_local_gpu() and any(map(torch.cpu.get_capabilities().get, ("amx_bf16", "avx512_bf16", "bf16")))


def local_gpu_bytes() -> int | None:
    """Of the smallest. Asking torch would make this process hold memory on it."""
    asked = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        return min(map(int, subprocess.run(asked, capture_output=True, check=True, timeout=60).stdout.split())) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def local_host_bytes() -> int:
    sizes = [psutil.virtual_memory().total]
    for limit in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return int(min(sizes))


def free_disk_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free


def is_out_of_memory(error: Exception) -> bool:
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def stopping_if_training_runs_out() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemory(
            "Training ran out of memory. See that nothing else uses the device, or give the step gradient_checkpointing"
            f": true and a smaller micro_batch_size, a lora, or more resources.train_workers.\n{first_line(error)}"
        ) from error


@contextmanager
def freeing_memory() -> Iterator[None]:
    """Around one model's use, where another may follow in the same process."""
    # Its garbage is then not looked for among all the libraries' objects.
    gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()
        return_freed_memory()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
