"""Running tasks on a Dask cluster.

Dask cannot stop a task that hangs, and loses a worker to one that crashes. So each Dask thread
supervises the same kind of worker process as a local run does, and only rows come back.
"""

import math
import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import msgspec

from csbench.errors import InputError
from csbench.runner import provenance
from csbench.runner.identity.code import Code
from csbench.runner.identity.sources import csbench_version
from csbench.runner.plan import Shipment
from csbench.runner.rows import Row
from csbench.runner.tasks import Job, Schedule
from csbench.runner.workers.lane import Lane
from csbench.runner.workers.local import memory_limit
from csbench.runner.workers.worker import Stopped

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2
_QUEUED_TASKS, _QUEUED_PER_THREAD = 32, 4
_QUIET_SECONDS = 3  # before asking whether the cluster still has workers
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


def require_csbench(client: Any) -> None:
    """On the workers that have joined so far."""
    try:
        client.run(csbench_version)
    except (ImportError, RuntimeError) as error:
        raise InputError(f"The cluster's workers need csbench installed: {error}") from None


def run_on_cluster(
    client: Any, job: Job, schedule: Schedule, memory_gb: float | None, say: Callable[[str], None]
) -> Generator[list[Row], None, None]:
    """Rows as they finish. A task that Dask starts again may send a row twice."""
    from distributed import KilledWorker

    run, numbers = job.name, count()
    arrived: SimpleQueue[Any] = SimpleQueue()
    client.subscribe_topic(run, lambda event: arrived.put(_decode(event[1])))
    # As a task, so that it is sent once and can be made again if its worker dies. Some versions of
    # Dask take any argument that equals a key for that task, so its key is not the run's name.
    shared = client.submit(pickle.loads, cloudpickle.dumps(job), key=f"{run}-job")
    running: dict[str, Any] = {}
    version, size = csbench_version(), _Size(client, say)
    try:
        while True:
            most = _QUEUED_TASKS + _QUEUED_PER_THREAD * size.threads()
            while len(running) < most and (task := schedule.take(client)):
                number = next(numbers)
                arguments = run, shared, pickle.dumps(task), memory_gb, version
                future = client.submit(
                    _execute, *arguments, key=f"{run}-{number}", priority=-number
                )
                running[future.key] = future
                future.add_done_callback(arrived.put)
            if not running:
                return
            try:
                item = arrived.get(timeout=_QUIET_SECONDS)
                yield item if isinstance(item, list) else _decode(running.pop(item.key).result())
            except Empty:
                continue
            except (KilledWorker, CancelledError) as error:
                raise InputError(f"The cluster gave up on a task: {error}") from None
    finally:
        with suppress(OSError, RuntimeError):  # the cluster may be what failed
            client.cancel([shared, *running.values()])
            client.run(
                _end_run, replace(job, shipment=Shipment(Code()), solvers={}), on_error="ignore"
            )
            client.unsubscribe_topic(run)


class _Size:
    """How many threads a cluster has as workers come and go. It says when there are none."""

    def __init__(self, client: Any, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        self._threads, self._asked = -1, -math.inf

    def threads(self) -> int:
        if time.monotonic() >= self._asked + _QUIET_SECONDS:
            before, self._threads = self._threads, sum(self._client.nthreads().values())
            self._asked = time.monotonic()
            if before and not self._threads:
                self._say("The cluster has no workers. The run waits for one, and keeps its rows.")
        return self._threads


def _decode(rows: bytes) -> list[Row]:
    return msgspec.msgpack.decode(rows, type=list[Row])


class _Host:
    """A Dask thread's lane. It is kept, warm, for the run's next task."""

    def __init__(self, run: str, lane: Lane, dask_worker: Any) -> None:
        self.run, self.lane, self.dask_worker = run, lane, dask_worker
        threads = dask_worker.state.nthreads
        self.machine = provenance.machine() | {"workers": threads, "threads_per_worker": 1}
        self.task_key: str | None = None
        self.idle_since = time.monotonic()
        self.lock = threading.Lock()  # held while a task uses the lane

    def watch(self) -> None:
        """End the process when its task is cancelled or no other comes, as when the client dies."""
        while True:
            time.sleep(_POLL_SECONDS)
            task = self.dask_worker.state.tasks.get(self.task_key)
            with _hosts_lock:
                if self.task_key is None:
                    abandoned = time.monotonic() > self.idle_since + _IDLE_SECONDS
                else:
                    abandoned = task is not None and task.state == "cancelled"
                if abandoned or self not in _hosts:
                    _hosts.discard(self)
                    break
        self.end()

    def end(self) -> None:
        self.lane.stop()
        with self.lock:
            self.lane.close()


_hosts: set[_Host] = set()
_hosts_lock = threading.Lock()


def _execute(run: str, job: Job, task: bytes, memory_gb: float | None, version: str) -> bytes:
    """On a Dask worker: send a task's rows as they finish, and return them all to be sure."""
    from distributed import Reschedule, get_worker

    if version != csbench_version():
        raise InputError("The cluster's csbench differs from this one. Install the same on both.")
    dask_worker = get_worker()
    host = _claim_host(run, job, dask_worker, memory_gb)
    done: list[Row] = []
    sent, last_sent = 0, time.monotonic()
    try:
        with host.lock:
            for rows in host.lane.execute(pickle.loads(task)):
                for row in rows:
                    row.new_machine = host.machine
                done += rows
                if time.monotonic() > last_sent + _POLL_SECONDS:
                    dask_worker.log_event(run, msgspec.msgpack.encode(done[sent:]))
                    sent, last_sent = len(done), time.monotonic()
    except Stopped:
        raise Reschedule from None
    finally:
        host.idle_since, host.task_key = time.monotonic(), None
    return msgspec.msgpack.encode(done)


def _claim_host(run: str, job: Job, dask_worker: Any, memory_gb: float | None) -> _Host:
    with _hosts_lock:
        free = (h for h in _hosts if (h.run, h.dask_worker, h.task_key) == (run, dask_worker, None))
        if (host := next(free, None)) is None:
            threads = dask_worker.state.nthreads
            limit = memory_limit(threads, memory_gb)
            if not memory_gb and dask_worker.memory_manager.memory_limit:
                limit = min(limit, dask_worker.memory_manager.memory_limit / threads)
            _hosts.add(host := _Host(run, Lane(job, limit), dask_worker))
            threading.Thread(target=host.watch, daemon=True).start()
        host.task_key = dask_worker.get_current_task()
    return host


def _end_run(job: Job) -> None:
    with _hosts_lock:
        ended = {host for host in _hosts if host.run == job.name}
        _hosts.difference_update(ended)
    for host in ended:
        host.end()
    job.close()
