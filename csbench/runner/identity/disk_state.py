"""Whether a plug-in reads what an earlier solve, or an edit during the run, left on disk."""

import hashlib
import os
import time
from pathlib import Path

_CLOCK_TICK = 0.02  # seconds by which a file's time can lag


class DiskState:
    """`journal` is a folder that the run's processes share, where each notes what it writes.

    Paths are absolute.
    """

    def __init__(self, solver_key: str, run_started: float, journal: Path) -> None:
        self.kept_in: str | None = None
        """A file through which the solver carries something from one solve or run to the next."""
        self._key, self._run_started, self._journal = solver_key, run_started, journal
        self._own: set[str] = set()
        self._written: set[str] = set()
        self._read: set[str] = set()
        self._foreign: str | None = None
        self._earlier: str | None = None
        journal.mkdir(parents=True, exist_ok=True)

    def is_own(self, path: str) -> bool:
        """Whether this process wrote all that is in it."""
        return path in self._own

    def wrote(self, path: str, is_whole: bool) -> None:
        if is_whole:
            self._own.add(path)
        if not self._read.isdisjoint([path, os.path.dirname(path)]):
            self.kept_in = self.kept_in or path
        if path not in self._written:
            self._written.add(path)
            self._mark(path).touch()

    def listed(self, folder: str) -> None:
        self._read.add(folder)

    def read(self, path: str, by_child_since: float | None = None) -> None:
        """A file that has changed since that time is the answer of one of its children."""
        changed = self._changed_during_run(path)
        if changed and by_child_since and changed > by_child_since - _CLOCK_TICK:
            self.wrote(path, is_whole=True)
            return
        self._read.add(path)
        if changed:
            self.kept_in = self.kept_in or path
            self._earlier = self._earlier or path
            if not self._is_solvers_alone(path):
                self._foreign = self._foreign or path

    def named(self, path: str) -> None:
        """Compiled code may read or write it. What Python wrote, Python would be seen to read."""
        if self._changed_during_run(path) and not self._writers(path):
            self.kept_in = self.kept_in or path
            self._earlier = self._earlier or path

    def objection(self, signal_recurs: bool) -> str | None:
        """Why this process's solves cannot count, if they cannot."""
        if self._foreign is not None and self._writers(self._foreign):
            return (
                f"It read {self._foreign}, which another algorithm or point of its sweep wrote. "
                "Nothing may pass between them: keep a cache in memory, and only append to a log."
            )
        if self._foreign is not None:
            return f"It read {self._foreign}, which changed during the run. Run it again."
        if self._earlier is not None and signal_recurs:
            return (
                f"It may have read {self._earlier}, which another solve wrote. The signal recurs "
                "in this experiment, so a solver may keep nothing between solves."
            )
        return None

    def _mark(self, path: str) -> Path:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
        (self._journal / name).mkdir(exist_ok=True)
        return self._journal / name / self._key

    def _writers(self, path: str) -> set[str]:
        return {mark.name for mark in self._mark(path).parent.iterdir()}

    def _is_solvers_alone(self, path: str) -> bool:
        return self._writers(path) == {self._key}

    def _changed_during_run(self, path: str) -> float | None:
        """When, if it did. A time in the future is a wrong clock's."""
        if not os.path.isfile(path):
            return None
        status = Path(path).stat()
        changed = max(status.st_mtime, status.st_ctime)
        return changed if self._run_started < changed <= time.time() else None
