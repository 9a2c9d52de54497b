"""The cores and memory that this process may use, inside a container or a batch job too."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from csbench.errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_ALWAYS_FITS = 2**26


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for each control group that holds us and sets a limit."""
    lines = CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            files = [CGROUP_ROOT / controllers / folder / name for name in names]
            if all(file.exists() for file in files):
                words = " ".join(file.read_text() for file in files).split()
                if words[0].isdigit():  # "max" and -1 mean no limit
                    yield [int(word) for word in words]


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    """Bytes."""
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().available, *(limit for (limit,) in limits)])


def require_memory(size: float, what: str) -> None:
    """Refuse `what`, which takes `size` bytes, before any of it is allocated."""
    if size > _ALWAYS_FITS and size > (usable := usable_memory()):
        raise InputError(
            f"{what} is too large for memory: it needs {size / 1e9:,.1f} GB, "
            f"and {usable / 1e9:,.1f} GB is available."
        )
