"""Running tasks on a Dask cluster.

Dask cannot stop a task that hangs, and loses a worker to one that crashes. So each Dask thread
supervises the same kind of worker process as a local run does, and only rows come back.
"""

import pickle
import threading
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import msgspec

from csbench.errors import InputError
from csbench.runner import provenance
from csbench.runner.local import memory_limit
from csbench.runner.rows import Row
from csbench.runner.sources import csbench_version
from csbench.runner.tasks import Job, Task, execute
from csbench.runner.worker import Stopped, Worker

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2
_QUEUED_TASKS = 2000
_IDLE_SECONDS = 10


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for an address, or the user's own client, which is left open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A cluster needs Dask: pip install "dask[distributed]"') from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        yield client


def thread_count(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))


def machines(client: Any) -> list[dict[str, Any]]:
    """The distinct kinds of machine among the workers that have joined so far."""
    try:
        found = client.run(provenance.machine).values()
    except (ImportError, RuntimeError) as error:
        raise InputError(f"The cluster's workers need csbench installed: {error}") from None
    return list({repr(machine): machine for machine in found}.values())


def run_on_cluster(
    client: Any, job: Job, tasks: Sequence[Task], memory_gb: float | None
) -> Generator[list[Row], None, None]:
    """Rows as they finish. A task that Dask starts again may send a row twice."""
    from distributed import KilledWorker

    run, waiting = f"csbench-{uuid.uuid4().hex}", list(reversed(tasks))
    arrived: SimpleQueue[Any] = SimpleQueue()
    client.subscribe_topic(run, lambda event: arrived.put(_decode(event[1])))
    # As a task, so that it is sent once and can be made again if its worker dies.
    shared = client.submit(pickle.loads, pickle.dumps(job), key=run)
    running: dict[str, Any] = {}
    version = csbench_version()
    try:
        while waiting or running:
            while waiting and len(running) < _QUEUED_TASKS:
                task, key = waiting.pop(), f"{run}-{len(waiting)}"
                arguments = run, shared, pickle.dumps(task), memory_gb, version
                running[key] = client.submit(_execute, *arguments, key=key, priority=len(waiting))
                running[key].add_done_callback(arrived.put)
            item = arrived.get()
            if isinstance(item, list):
                yield item
                continue
            try:
                yield _decode(running.pop(item.key).result())
            except (KilledWorker, CancelledError) as error:
                raise InputError(f"The cluster gave up on a task: {error}") from None
    finally:
        with suppress(OSError, RuntimeError):  # the cluster may be what failed
            client.cancel([shared, *running.values()])
            client.run(_end_run, run, on_error="ignore")
            client.unsubscribe_topic(run)


def _decode(rows: bytes) -> list[Row]:
    return msgspec.msgpack.decode(rows, type=list[Row])


class _Lane:
    """A Dask thread's worker process. It is kept, warm, for the run's next task."""

    def __init__(self, run: str, worker: Worker, dask_worker: Any) -> None:
        self.run, self.worker, self.dask_worker = run, worker, dask_worker
        self.task_key: str | None = None
        self.idle_since = time.monotonic()
        self.lock = threading.Lock()  # held while a task uses the worker

    def watch(self) -> None:
        """End the process when its task is cancelled or no other comes, as when the client dies."""
        while True:
            time.sleep(_POLL_SECONDS)
            task = self.dask_worker.state.tasks.get(self.task_key)
            with _lanes_lock:
                if self.task_key is None:
                    abandoned = time.monotonic() > self.idle_since + _IDLE_SECONDS
                else:
                    abandoned = task is not None and task.state == "cancelled"
                if abandoned or self not in _lanes:
                    _lanes.discard(self)
                    break
        self.end()

    def end(self) -> None:
        self.worker.stop()
        with self.lock:
            self.worker.close()


_lanes: set[_Lane] = set()
_lanes_lock = threading.Lock()


def _execute(run: str, job: Job, task: bytes, memory_gb: float | None, version: str) -> bytes:
    """On a Dask worker: send a task's rows as they finish, and return them all to be sure."""
    from distributed import Reschedule, get_worker

    if version != csbench_version():
        raise InputError("The cluster's csbench differs from this one. Install the same on both.")
    dask_worker = get_worker()
    with _lanes_lock:
        free = (a for a in _lanes if (a.run, a.dask_worker, a.task_key) == (run, dask_worker, None))
        if (lane := next(free, None)) is None:
            threads = dask_worker.state.nthreads
            limit = memory_limit(threads, memory_gb)
            if not memory_gb and dask_worker.memory_manager.memory_limit:
                limit = min(limit, dask_worker.memory_manager.memory_limit / threads)
            _lanes.add(lane := _Lane(run, Worker(limit), dask_worker))
            threading.Thread(target=lane.watch, daemon=True).start()
        lane.task_key = dask_worker.get_current_task()
    done: list[Row] = []
    sent, last_sent = 0, time.monotonic()
    try:
        with lane.lock:
            for rows in execute(job, pickle.loads(task), lane.worker):
                done += rows
                if time.monotonic() > last_sent + _POLL_SECONDS:
                    dask_worker.log_event(run, msgspec.msgpack.encode(done[sent:]))
                    sent, last_sent = len(done), time.monotonic()
    except Stopped:
        raise Reschedule from None
    finally:
        lane.idle_since, lane.task_key = time.monotonic(), None
    return msgspec.msgpack.encode(done)


def _end_run(run: str) -> None:
    with _lanes_lock:
        ended = {lane for lane in _lanes if lane.run == run}
        _lanes.difference_update(ended)
    for lane in ended:
        lane.end()
