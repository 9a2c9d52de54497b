"""Running tasks on this machine, with one single-threaded worker per core."""

import threading
from collections.abc import Generator
from contextlib import closing, suppress
from queue import SimpleQueue

from csbench.errors import whole_number
from csbench.machine import require_memory, usable_cores, usable_memory
from csbench.runner.plan import Plan
from csbench.runner.rows import Row
from csbench.runner.tasks import Job, Schedule
from csbench.runner.workers.lane import Lane
from csbench.runner.workers.worker import Stopped

_PROCESS_BYTES = 400e6
_HEADROOM = 2.4  # room for a solver to copy the matrix twice
_USABLE_SHARE = 0.9
MAX_WORKERS = 1024


def worker_count(plan: Plan, memory_gb: float | None, requested: int | None) -> int:
    """As many workers as the cores and the memory allow, unless the user says how many."""
    setting = max(plan.settings, key=lambda each: each.matrix_bytes)
    require_memory(setting.matrix_bytes, f"A {setting.largest.m:,} x {setting.largest.n:,} matrix")
    if requested is not None:
        return whole_number("workers", requested, most=MAX_WORKERS)
    size = setting.matrix_bytes + plan.held_bytes
    each = 1e9 * (memory_gb or 0) or _PROCESS_BYTES + _HEADROOM * size
    return max(1, min(usable_cores(), int(_USABLE_SHARE * usable_memory() / each)))


def memory_limit(workers: int, memory_gb: float | None) -> float:
    return 1e9 * memory_gb if memory_gb else _USABLE_SHARE * usable_memory() / workers


def run_locally(
    job: Job, schedule: Schedule, count: int, memory_gb: float | None
) -> Generator[list[Row], None, None]:
    """Rows as they finish. Closing the generator ends the workers."""
    finished: SimpleQueue[list[Row] | Exception | None] = SimpleQueue()

    def supervise(lane: Lane) -> None:
        try:
            with closing(lane), suppress(Stopped):
                while task := schedule.take(lane):
                    for rows in lane.execute(task):
                        finished.put(rows)
            finished.put(None)
        except Exception as error:
            finished.put(error)

    limit = memory_limit(count, memory_gb)
    lanes = [Lane(job, limit) for _ in range(count)]
    threads = [threading.Thread(target=supervise, args=[lane], daemon=True) for lane in lanes]
    for thread in threads:
        thread.start()
    try:
        while count:
            item = finished.get()
            if isinstance(item, Exception):
                raise item
            if item is None:
                count -= 1
            else:
                yield item
    finally:
        for lane in lanes:
            lane.stop()
        for thread in threads:
            thread.join()
