"""Keeping Numba's compilation, which happens once, out of a solve's time and its timeout."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import event

from csbench.kernels.jit import cache_folder


class _Listener(event.Listener):
    """Workers also take turns to compile: Numba's cache has no lock, and the second then loads."""

    def __init__(self) -> None:
        self.seconds, self.depth = 0.0, 0

    def install(self, report: Callable[[bool], None]) -> None:
        self.report, folder = report, cache_folder()
        self.lock = None if folder is None else os.open(folder, os.O_RDONLY)
        event.register("numba:compiler_lock", self)

    def _flock(self, operation: int) -> None:
        if self.lock is not None:
            with suppress(OSError):  # some network disks have no locks
                fcntl.flock(self.lock, operation)

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.seconds -= time.perf_counter()
            self.report(True)
            self._flock(fcntl.LOCK_EX)

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self._flock(fcntl.LOCK_UN)
            self.report(False)
            self.seconds += time.perf_counter()


_listener = _Listener()


def watch(report: Callable[[bool], None]) -> None:
    """From now on, call `report(True)` when compiling starts and `report(False)` when it ends."""
    _listener.install(report)


def seconds() -> float:
    """The time spent compiling, or loading compiled code, since `watch`."""
    return _listener.seconds
