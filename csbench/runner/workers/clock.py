"""The time of a solve, as if it had run alone on one core and nothing needed compiling."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from numba.core import event

_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")


class Stopwatch(event.Listener):
    """A solve takes its wall time or the processor time of all its threads and child processes,
    whichever is more. Time spent waiting for a core, where Linux reports it, is not its own.
    """

    def __init__(self) -> None:
        self._statistics = None
        if _SCHEDULER_STATISTICS.exists():
            self._statistics = os.open(_SCHEDULER_STATISTICS, os.O_RDONLY)
        self._wall = self._processor = 0.0
        self._compiling_depth = 0
        self._report_compiling: Callable[[bool], None] = lambda _: None

    def leave_out_compiling(self, report: Callable[[bool], None]) -> None:
        """From now on, call `report(True)` when Numba starts to compile, and then `False`."""
        self._report_compiling = report
        event.register("numba:compiler_lock", self)

    def start(self, has_children: bool) -> None:
        self._wall, self._processor = 0.0, -_processor_time_of_children(has_children)
        self._resume()

    def stop(self, has_children: bool) -> float:
        self._pause()
        return max(self._wall, self._processor + _processor_time_of_children(has_children))

    def _resume(self) -> None:
        self._wall += self._waiting_time()
        self._processor -= time.process_time()
        self._wall -= time.perf_counter()

    def _pause(self) -> None:
        self._wall += time.perf_counter()
        self._processor += time.process_time()
        self._wall -= self._waiting_time()

    def _waiting_time(self) -> float:
        if self._statistics is None:
            return 0.0
        return 1e-9 * int(os.pread(self._statistics, 100, 0).split()[1])

    def on_start(self, _: Any) -> None:
        self._compiling_depth += 1
        if self._compiling_depth == 1:
            self._pause()
            self._report_compiling(True)

    def on_end(self, _: Any) -> None:
        self._compiling_depth -= 1
        if self._compiling_depth == 0:
            self._report_compiling(False)
            self._resume()


def _processor_time_of_children(any_may_live: bool) -> float:
    """Looking for the living takes a millisecond, and those that have ended are always known."""
    own = os.times()
    total = own.children_user + own.children_system
    for child in psutil.Process().children(recursive=True) if any_may_live else []:
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total
