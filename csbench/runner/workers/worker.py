"""A worker process, seen from outside: calls with a time and a memory limit, that may kill it.

This is a plain subprocess and not a `multiprocessing` pool. A pool would import the user's script
again, could not start inside Dask's daemonic workers, and would outlive a killed parent.
"""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from csbench.errors import InputError
from csbench.runner.identity.sources import PACKAGE_FOLDER
from csbench.runner.rows import InputKind

_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
# Dask's nanny sets it, and every large temporary array then page-faults afresh.
_NOT_INHERITED = "MALLOC_TRIM_THRESHOLD_"
_POLL_SECONDS = 0.05
_SUSPENDED_SECONDS = 0.5  # a gap this long between two looks means that nothing was running
_CHILDREN_SECONDS = 0.25  # between searches for child processes, which are slow
_MOST_COMPILE_SECONDS = 900
_MORE_ASIDE_SECONDS = 60  # than the timeout, for drawing or scoring
_OUTPUT_KEPT = 4000  # bytes

# It imports the csbench that this process has, installed or not.
_BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); import csbench; del sys.path[0];"
    "from csbench.runner.workers.worker_main import main; main(*map(int, sys.argv[2:]))"
)


class WorkerLost(Exception):
    """A call did not return. `status` is "timeout", "crash" or "error".

    It may be blameless if the process was killed from outside, or held memory from earlier calls.
    """

    def __init__(self, status: str, message: str, log: str, may_be_blameless: bool = False) -> None:
        super().__init__(message)
        self.status, self.log, self.may_be_blameless = status, log, may_be_blameless


class Stopped(Exception):
    """The worker was told to stop, so its call has no outcome."""


class Worker:
    """Starts its process in `folder` on the first call, and again after losing it."""

    def __init__(
        self,
        folder: Path,
        memory_limit: float = float("inf"),
        on_read: Callable[[bool, InputKind, str], None] = lambda *_: None,
    ) -> None:
        self.folder, self.memory_limit, self._on_read = folder, memory_limit, on_read
        self.was_suspended = False
        """Whether the whole job stood still during the last call, as after Ctrl-Z."""
        self.aside = ""
        """What it was doing when the last call ended, if that was not the solver's work."""
        self._process: subprocess.Popen[bytes] | None = None
        self._output, self._stopped, self._lock = b"", False, threading.Lock()

    def _start(self) -> subprocess.Popen[bytes]:
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        descriptors = theirs.fileno(), lifeline
        root = str(PACKAGE_FOLDER.parent)
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _BOOTSTRAP, root, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            env=_environment(),
            cwd=self.folder if self.folder.is_dir() else None,  # a cluster's node may lack it
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        theirs.close()
        os.close(lifeline)
        assert process.stdout is not None
        self._connection, self._pipe = Connection(ours.detach()), process.stdout.fileno()
        os.set_blocking(self._pipe, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._connection, selectors.EVENT_READ)
        self._selector.register(self._pipe, selectors.EVENT_READ)
        return process

    @property
    def output(self) -> str:
        """The end of what the process printed during the last call."""
        return self._output.decode(errors="replace").strip()

    def call(self, function: Callable[..., Any] | str, *arguments: Any, timeout: float) -> Any:
        """Call a function, or the session's method of that name, in the process."""
        with self._lock:
            if self._stopped:
                raise Stopped
            process = self._process = self._process or self._start()
        self.aside, self._output, request = "", b"", cloudpickle.dumps((function, arguments))
        try:
            self._connection.send_bytes(request)
            kind, values = self._wait(process, timeout)
        except (EOFError, ConnectionError):
            raise self._crash(process) from None
        self._read_output()
        if kind == "refused":
            raise InputError(*values)
        if kind == "raised":
            raise WorkerLost("error", *values)
        return values[0]

    def _wait(self, process: subprocess.Popen[bytes], timeout: float) -> tuple[str, Any]:
        last_look = last_check = last_search = time.monotonic()
        running, compiling, aside, is_compiling = 0.0, 0.0, 0.0, False
        self.was_suspended = False
        while True:
            ready = self._selector.select(_POLL_SECONDS)
            now = time.monotonic()
            if now - last_look > _SUSPENDED_SECONDS:
                self.was_suspended = True
            elif is_compiling:
                compiling += now - last_look
            elif self.aside:
                aside += now - last_look
            else:
                running += now - last_look
            last_look = now
            for key, _ in ready:
                if key.fileobj is not self._connection:
                    self._read_output()
                    continue
                kind, values = self._connection.recv()
                if kind == "compiling":
                    (is_compiling,) = values
                elif kind == "aside":
                    (self.aside,), aside = values, 0.0
                elif kind == "read":
                    self._on_read(*values)
                else:
                    return kind, values
            if now < last_check + _POLL_SECONDS:
                continue
            last_check = now
            if running > timeout or compiling > _MOST_COMPILE_SECONDS:
                raise self._lose("timeout", f"It was stopped after {timeout:g} s.")
            if aside > _MORE_ASIDE_SECONDS + timeout:
                raise self._lose("timeout", f"It was stopped after {aside:.0f} s.")
            if process.poll() is not None:
                raise EOFError
            with_children = now > last_search + _CHILDREN_SECONDS
            last_search = now if with_children else last_search
            if _holds_more_than(self.memory_limit, process.pid, with_children):
                limit = f"{self.memory_limit / 1e9:.3g} GB"
                raise self._lose(
                    "crash", f"It ran out of memory, of which a worker has {limit}.", True
                )

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            if printed := os.read(self._pipe, 1 << 16):
                self._output = (self._output + printed)[-_OUTPUT_KEPT:]
            elif self._pipe in self._selector.get_map():
                self._selector.unregister(self._pipe)

    def _crash(self, process: subprocess.Popen[bytes]) -> WorkerLost:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        code = process.returncode or 0
        if code >= 0:
            return self._lose("crash", f"It ended the process, with exit status {code}.")
        may_be_blameless = -code in (signal.SIGKILL, signal.SIGTERM)
        return self._lose(
            "crash", f"The process died: {signal.strsignal(-code)}.", may_be_blameless
        )

    def _lose(self, status: str, message: str, may_be_blameless: bool = False) -> WorkerLost:
        self._read_output()
        self.close()
        if self._stopped:
            raise Stopped
        return WorkerLost(status, message, self.output, may_be_blameless)

    def _kill(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        """From any thread: end the process for good. A call in progress raises `Stopped`."""
        with self._lock:
            self._stopped = True
            self._kill()

    def close(self) -> None:
        """End the process and everything that it started."""
        with self._lock:
            self._kill()
            process, self._process = self._process, None
        if process is not None:
            with process:  # closes its pipe and waits for it
                self._selector.close()
                self._connection.close()
                os.close(self._lifeline)


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != _NOT_INHERITED}
    # With a fixed hash seed, a set of strings is in the same order in every run.
    return inherited | dict.fromkeys(_ONE_THREAD, "1") | {"PYTHONHASHSEED": "0"}


def _holds_more_than(limit: float, pid: int, with_children: bool) -> bool:
    try:
        root = psutil.Process(pid)
        family = [root, *(root.children(recursive=True) if with_children else [])]
        if sum(process.memory_info().rss for process in family) <= limit:
            return False
        # That counts shared pages once for each process. This is right, but far slower.
        private = sum(child.memory_full_info().uss for child in family[1:])
        return bool(root.memory_info().rss + private > limit)
    except psutil.Error:  # one has just died, which the next look will show
        return False
