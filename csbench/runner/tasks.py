"""The unit of work: one trial's missing solves, done in a worker that may die at any time."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from csbench.errors import InputError
from csbench.model.cell import Cell
from csbench.model.instances import Model
from csbench.runner.rows import FAILURES, Row
from csbench.runner.session import Solver
from csbench.runner.settings import Setting
from csbench.runner.worker import Worker, WorkerLost

_SET_UP_SECONDS = 3600
# Batches are used where they save real time; the rest of the solves are each timed.
_LEAST_BATCH = 8
_LEAST_BATCHED_ENTRIES = 2**22
_LARGEST_BATCH = 128
_TIMED_PER_TRIAL = 4


@dataclass(frozen=True)
class Job:
    """What all of a run's tasks share."""

    models: Mapping[str, Model]
    solvers: Mapping[str, Solver]
    timeout: float


@dataclass(frozen=True)
class Task:
    """The cells, all of one matrix, that each solver (by key) has yet to solve in one trial."""

    instances: str
    trial: int
    pending: Mapping[str, Sequence[Cell]]
    timed: frozenset[Cell]  # to be solved singly even by a solver that could batch them


def plan(
    settings: Sequence[Setting],
    trials: int,
    keys: Sequence[str],
    done: Container[tuple],
    workers: int,
) -> list[Task]:
    """Tasks for every solve that is not in `done`, in order of trial."""
    tasks = []
    grids = [(s.model.key, grid) for s in settings for grid in s.model.by_matrix(s.cells)]
    for trial in range(trials):
        for instances, grid in grids:
            pending = {
                key: left
                for key in keys
                if (left := [cell for cell in grid if (key, instances, *cell, trial) not in done])
            }
            if pending:
                stride = -(-len(grid) // _TIMED_PER_TRIAL)  # every cell's turn comes
                timed = frozenset(grid[trial % stride :: stride])
                tasks.append(Task(instances, trial, pending, timed))
    # The last few are split by solver, so that no core waits for one long task.
    last = [
        replace(task, pending={key: pending})
        for task in (tasks[-workers:] if workers > 1 else [])
        for key, pending in task.pending.items()
    ]
    return tasks[:-workers] + last if last else tasks


def execute(job: Job, task: Task, worker: Worker) -> Iterator[list[Row]]:
    """Rows for all of a task's solves, as they finish."""
    execution = _Execution(job, task, worker)
    for key, cells in task.pending.items():
        together = [cell for cell in cells if cell not in task.timed]
        entries = cells[0].n * max(cell.m for cell in cells)
        worthwhile = len(together) >= _LEAST_BATCH and entries >= _LEAST_BATCHED_ENTRIES
        if not (job.solvers[key].batched and worthwhile):
            together = []
        for cell in cells:
            if not together or cell in task.timed:
                yield [execution.solve_alone(key, cell)]
        for start in range(0, len(together), _LARGEST_BATCH):
            batch = together[start : start + _LARGEST_BATCH]
            rows = execution.attempt(key, batch)
            if all(row.mse is not None for row in rows):
                yield rows
            else:  # find out which cells are to blame
                yield from ([execution.solve_alone(key, cell)] for cell in batch)


@dataclass
class _Execution:
    job: Job
    task: Task
    worker: Worker

    def __post_init__(self) -> None:
        cells = (cell for pending in self.task.pending.values() for cell in pending)
        tallest = max(cells, key=lambda cell: cell.m)
        needs_matrix = any(self.job.solvers[key].estimates is None for key in self.task.pending)
        self.trial = self.job.models[self.task.instances], tallest, self.task.trial, needs_matrix

    def solve_alone(self, key: str, cell: Cell) -> Row:
        """A solver's first solve in a process warms it up, and is repeated if its time counts."""
        (row,) = self.attempt(key, [cell])
        if row.mse is not None and row.products is None and not self.worker.holds[key]:
            self.worker.holds[key] = True
            (row,) = self.attempt(key, [cell])
        return row

    def attempt(self, key: str, cells: list[Cell], may_retry: bool = True) -> list[Row]:
        timeout, prepared = self.job.timeout * len(cells), False
        try:
            self._prepare(key)
            prepared = True
            rows = self.worker.call("solve", key, cells, timeout=timeout)
            if (rows[0].seconds or 0) > timeout:
                raise WorkerLost("timeout", f"It took longer than {timeout:g} s.", "")
        except WorkerLost as lost:
            if lost.may_be_blameless and may_retry:
                return self.attempt(key, cells, may_retry=False)
            if not prepared:
                raise InputError(
                    f"Cannot prepare trial {self.task.trial} for {self.job.solvers[key].label}. "
                    f"{lost}\n{lost.log}"
                ) from None
            seconds = timeout if lost.status == "timeout" else None
            outcome = self.task.trial, lost.status, self.guess_mse
            row = partial(Row, key, self.task.instances, seconds=seconds, log=lost.log)
            return [row(*cell, *outcome, message=str(lost)) for cell in cells]
        for row in rows:
            if row.status in FAILURES and self.worker.output:
                row.log = f"{self.worker.output}\n{row.log}"
        return rows

    def _prepare(self, key: str) -> None:
        holds = self.worker.holds
        if holds.get("trial", [None])[0] != self.trial:
            guess_mse = self.worker.call("open_trial", *self.trial, timeout=_SET_UP_SECONDS)
            holds["trial"] = self.trial, guess_mse
        self.guess_mse = holds["trial"][1]
        if key not in holds:
            self.worker.call("add", self.job.solvers[key], timeout=_SET_UP_SECONDS)
            holds[key] = False  # not yet warmed up
