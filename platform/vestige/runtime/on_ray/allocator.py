"""How glibc manages the memory of workers that run a model on CPUs."""

import ctypes
from collections.abc import Mapping
from typing import Any

from vestige.runtime.capacity import Share

TUNABLES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
"""Huge pages, from glibc 2.35 on, save most page faults. The other two turn off the caches of small chunks: those that
aligning a tensor leaves over would keep its memory from merging with its neighbours', and from being used again."""

# glibc hands each large tensor's memory back to the kernel, and faulting it in again takes up to a fifth of a pass.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": 0, "MALLOC_TRIM_THRESHOLD_": 2**31 - 1, "MALLOC_ARENA_MAX": 1}
_MALLOPT_NUMBERS = {"MALLOC_MMAP_MAX_": -4, "MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_ARENA_MAX": -8}


def runtime_env_for(share: Share) -> dict[str, Any]:
    return {} if share.gpus else {"env_vars": {name: str(value) for name, value in _KEEP_FREED_MEMORY.items()}}


def apply_to_fork(variables: Mapping[str, str]) -> None:
    """glibc reads its variables only as a process starts."""
    for name in variables.keys() & _MALLOPT_NUMBERS.keys():
        ctypes.CDLL(None).mallopt(_MALLOPT_NUMBERS[name], int(variables[name]))
