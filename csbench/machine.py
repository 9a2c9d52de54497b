"""The cores and memory that this process may use, inside a container or a batch job too."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from csbench.errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_ALWAYS_FITS = 2**26
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags for a process


class _MemoryFiles(NamedTuple):
    limit: str
    use: str
    reclaimable: tuple[str, ...]  # lines of memory.stat


_MEMORY_FILES = (
    _MemoryFiles(
        "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")
    ),
    _MemoryFiles(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def _text(path: Path) -> str:
    """Empty if the system has no such file, or hides it."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in the named files. There are none if one is "max" or -1, for no limit."""
    words = " ".join(_text(folder / name) for name in names).split()
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _groups(controller: str) -> Iterator[Path]:
    """The folder of each control group that holds us, of version 1 or 2."""
    for line in _text(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            yield CGROUP_ROOT / controllers / folder


def _quotas() -> Iterator[int]:
    """Each control group's share of CPU time, in whole cores."""
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            match _numbers(group, *names):
                case [quota, period]:
                    yield math.ceil(quota / period)


@cache
def core_quota() -> int | None:
    """The cores' worth of time that we may use, if it is limited. Read once: every solve asks."""
    return min(_quotas(), default=None)


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_quotas()])


def _memory_in_use(group: Path, files: _MemoryFiles) -> int:
    """A group's bytes, less the cache that the system would drop to make room."""
    used = sum(_numbers(group, files.use))
    for line in _text(group / "memory.stat").splitlines():
        name, _, size = line.partition(" ")
        if name in files.reclaimable:
            used -= int(size)
    return max(used, 0)


def usable_memory() -> int:
    """Bytes that can still be allocated."""
    usable = psutil.virtual_memory().available
    for group in _groups("memory"):
        for files in _MEMORY_FILES:
            for limit in _numbers(group, files.limit):
                usable = min(usable, limit - _memory_in_use(group, files))
    return max(usable, 0)


def is_forked() -> bool:
    """Whether this process is a copy of its parent, and not a new program. Only Linux tells."""
    # The fields follow the program's name, which is in brackets and may hold anything.
    fields = _text(Path("/proc/self/stat")).rpartition(")")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def require_memory(size: float, what: str) -> None:
    """Refuse `what`, which takes `size` bytes, before any of it is allocated."""
    if size > _ALWAYS_FITS and size > (usable := usable_memory()):
        raise InputError(
            f"{what} is too large for memory: it needs {size / 1e9:,.1f} GB, "
            f"and {usable / 1e9:,.1f} GB is available."
        )
