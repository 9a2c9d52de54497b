"""The units of work, and the order in which they are handed out."""

import math
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csbench.model.cell import Cell
from csbench.runner.identity.solver import Solver
from csbench.runner.outcomes import Outcomes
from csbench.runner.plan import PlannedSetting, Shipment, Traits

_TIMED_PER_TRIAL = 4
_TURN_SECONDS = 30  # that a worker stays with one plug-in, since a change starts a new process
_GOLDEN_SHARE = 0.618


@dataclass(frozen=True)
class Job:
    """What all of a run's tasks share."""

    shipment: Shipment
    solvers: Mapping[str, Solver]
    timeout: float
    folder: Path
    started: float = field(default_factory=time.time)
    name: str = field(default_factory=lambda: f"csbench-{uuid.uuid4().hex}")

    @property
    def scratch(self) -> Path:
        """A folder that the run's workers on one machine share."""
        return Path(tempfile.gettempdir(), self.name)

    def close(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


class Workspace(NamedTuple):
    """What a worker knows of its run."""

    run: str
    started: float
    scratch: Path
    lane: str


class TrialSpec(NamedTuple):
    setting: Traits
    tallest: Cell
    number: int
    is_warm_up: bool = False


@dataclass(frozen=True)
class Task:
    """The cells, all of one matrix, that each solver (by key) has yet to solve in one trial.

    It has either csbench's own solvers or one plug-in, which never shares a process.
    """

    setting: Traits
    trial: int
    pending: Mapping[str, Sequence[Cell]]
    timed: Sequence[Cell]
    """The cells whose turn it is to be timed, if not all can be. A plug-in takes the first."""


@dataclass(eq=False)
class _Queue:
    """The tasks that can share a process."""

    tasks: Iterator[Task]
    head: Task | None
    handed_out: int = 0


class Schedule:
    """Every solve that is not done, as tasks that are made when they are asked for."""

    def __init__(
        self, settings: Sequence[PlannedSetting], job: Job, outcomes: Outcomes, workers: int
    ) -> None:
        self._done, self._outcomes, self._workers = outcomes.done, outcomes, workers
        self._grids = [(setting.traits, grid) for setting in settings for grid in setting.grids]
        trusted = [key for key, solver in job.solvers.items() if solver.is_trusted]
        plans = [self._plugin_tasks(key) for key in job.solvers if key not in trusted]
        plans.append(_with_last_split(self._by_trial(trusted, self._grids), workers))
        self._queues = [_Queue(plan, head) for plan in plans if (head := next(plan, None))]
        self._turns: dict[object, tuple[_Queue, float]] = {}
        self._lock = threading.Lock()

    def take(self, worker: object) -> Task | None:
        """A worker's next task. When its turn with a queue ends, it joins the one most behind."""
        with self._lock:
            if not self._queues:
                return None
            queue, ends = self._turns.get(worker, (None, 0.0))
            if queue is None or queue.head is None or time.monotonic() > ends:
                queue = min(self._queues, key=lambda each: each.handed_out)
                self._turns[worker] = queue, time.monotonic() + _TURN_SECONDS
            task, queue.head = queue.head, next(queue.tasks, None)
            assert task is not None
            queue.handed_out += len(next(iter(task.pending.values())))
            if queue.head is None:
                self._queues.remove(queue)
            return task

    def _by_trial(self, keys: list[str], grids: list[tuple[Traits, list[Cell]]]) -> Iterator[Task]:
        for trial in self._unfinished_trials(keys):
            for setting, grid in grids:
                pending = {
                    key: left for key in keys if (left := self._left(key, setting, grid, trial))
                }
                if pending:
                    yield Task(setting, trial, pending, _timed_cells(grid, trial))

    def _plugin_tasks(self, key: str) -> Iterator[Task]:
        """A process may see a given signal only once, so those go cell by cell, to need fewer."""
        yield from self._by_trial(
            [key], [each for each in self._grids if not each[0].signal_recurs]
        )
        trials = self._unfinished_trials([key])
        for setting, grid in (each for each in self._grids if each[0].signal_recurs):
            for cell in grid:
                for trial in trials:
                    if self._left(key, setting, [cell], trial):
                        is_timed = cell == _timed_cells(grid, trial)[0]
                        yield Task(setting, trial, {key: [cell]}, [cell] if is_timed else [])

    def _unfinished_trials(self, keys: list[str]) -> Sequence[int]:
        solvers = [self._outcomes.solver_index[key] for key in keys]
        unfinished = np.flatnonzero(~self._done[solvers].all(axis=(0, 1)))
        return range(unfinished[0], unfinished[-1] + 1) if unfinished.size else ()

    def _left(self, key: str, setting: Traits, cells: list[Cell], trial: int) -> list[Cell]:
        first = self._outcomes.cell_index[setting.key, *cells[0]]
        done = self._done[self._outcomes.solver_index[key], first : first + len(cells), trial]
        return [cell for cell, is_done in zip(cells, done.tolist(), strict=True) if not is_done]


def _timed_cells(grid: list[Cell], trial: int) -> list[Cell]:
    """Every cell's turn to be first comes, and a few trials already spread over the grid."""
    step = round(_GOLDEN_SHARE * len(grid))
    while math.gcd(step, len(grid)) > 1:
        step += 1
    first, stride = trial * step % len(grid), -(-len(grid) // _TIMED_PER_TRIAL)
    return grid[first::stride] + grid[first % stride : first : stride]


def _with_last_split(tasks: Iterator[Task], workers: int) -> Iterator[Task]:
    """The last few are split by solver, so that no core waits for one long task."""
    held: list[Task] = []
    for task in tasks:
        held.append(task)
        if len(held) > workers or workers == 1:
            yield held.pop(0)
    for task in held:
        yield from (replace(task, pending={key: cells}) for key, cells in task.pending.items())
