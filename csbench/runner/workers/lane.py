"""One core's share of a run, and the rules by which no solve profits from another.

A plug-in has a process to itself, and may remember whatever it sees there. So a process never sees
a signal twice, and a solve is timed only on a matrix that its process has not seen.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from csbench.model.cell import Cell
from csbench.runner.identity.solver import Solver
from csbench.runner.plan import Traits
from csbench.runner.rows import Row
from csbench.runner.tasks import Job, Task, TrialSpec
from csbench.runner.workers.process import SolverProcess

# Batches are used where they save real time; the rest of the solves are done singly.
_LEAST_BATCH = 8
_LEAST_BATCHED_ENTRIES = 2**22
_LARGEST_BATCH = 128
_TRIALS_TIMED_APART = 3
_AS_GOOD = 1.26  # 1 dB
_FREE_SECONDS, _FREE_SHARE = 0.5, 0.1


@dataclass
class _Budget:
    """Solves that are not scored may cost a little, and a tenth of the scored ones' time."""

    scored: float = 0.0
    spent: float = 0.0
    last_cost: float = 0.0
    warm_up: float = 0.0
    """The time of a warm-up that no scored solve has followed yet."""

    @property
    def allows_more(self) -> bool:
        return self.spent + self.last_cost <= _FREE_SECONDS + _FREE_SHARE * self.scored

    def spend(self, seconds: float) -> None:
        self.spent, self.last_cost = self.spent + seconds, seconds

    def add_scored(self, seconds: float) -> None:
        if self.warm_up:  # whatever more it took was compiling, which this solve was spared
            self.spend(min(self.warm_up, seconds))
        self.scored, self.warm_up = self.scored + seconds, 0.0


class Lane:
    def __init__(self, job: Job, memory_limit: float) -> None:
        self._job, self._process = job, SolverProcess(job, memory_limit)
        self._budgets: dict[str, _Budget] = defaultdict(_Budget)

    def stop(self) -> None:
        """From any thread: end the process for good. A task in progress raises `Stopped`."""
        self._process.stop()

    def close(self) -> None:
        self._process.close()

    def execute(self, task: Task) -> Iterator[list[Row]]:
        """Rows for all of a task's solves, as they finish."""
        tallest = max((cell for cells in task.pending.values() for cell in cells), key=_rows)
        trial = TrialSpec(task.setting, tallest, task.trial)
        solvers = [self._job.solvers[key] for key in task.pending]
        if solvers[0].is_trusted:
            return self._run_trusted(solvers, trial, task)
        return self._run_plugin(solvers[0], trial, task)

    def _reserve(self, owner: object) -> None:
        if self._process.memory.owner != owner:
            self._process.close()
            self._process.memory.owner = owner

    def _run_trusted(
        self, solvers: list[Solver], trial: TrialSpec, task: Task
    ) -> Iterator[list[Row]]:
        self._reserve(None)
        for solver in solvers:  # all at first, so that each matrix is drawn once
            self._warm_up(solver, trial, task.pending[solver.key][0])
        for solver in solvers:
            yield from self._solve_all(solver, trial, task.pending[solver.key], task.timed)

    def _run_plugin(self, solver: Solver, trial: TrialSpec, task: Task) -> Iterator[list[Row]]:
        setting, cells = trial.setting, task.pending[solver.key]
        first = next((cell for cell in task.timed if cell in cells), cells[0])
        is_timed = bool(task.timed) and setting.is_timed
        # Given signals of two settings may be one signal in two forms.
        self._reserve((solver.key, setting.key if setting.signal_recurs else None))
        self._forget_signals(solver, trial, [first])

        apart = None
        if is_timed and setting.matrix_recurs:
            apart = self._time_apart(solver, trial, first)
        elif is_timed:
            self._warm_up(solver, trial, first)
        (row,) = self._solve(solver, trial, [first])
        if row.mse is not None and (setting.matrix_recurs or not is_timed):
            row.untimed = True
            if apart is not None and apart.mse is not None and apart.mse <= _AS_GOOD * row.mse:
                row.seconds, row.untimed = apart.seconds, apart.untimed
        yield [row]

        rest = [cell for cell in cells if cell != first]
        for rows in self._solve_all(solver, trial, rest, []):
            for row in rows:
                row.untimed = row.mse is not None
            yield rows

    def _forget_signals(self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell]) -> None:
        if not solver.is_trusted and self._process.has_seen(trial, cells):
            self._process.close()

    def _time_apart(self, solver: Solver, trial: TrialSpec, cell: Cell) -> Row | None:
        """Solve on a matrix that recurs, in a process that is used for this time alone.

        It warms up on another matrix, which a plug-in that relies on having just one must not see
        before a solve that is scored.
        """
        budget = self._budgets[solver.key]
        if trial.number >= _TRIALS_TIMED_APART or not budget.allows_more:
            return None
        if self._process.memory.solvers:
            self._process.close()
        self._warm_up(solver, trial, cell)
        (row,) = self._process.solve(solver, trial, [cell])
        row.untimed = row.untimed or not self._is_warm(solver, trial, cell)
        budget.spend(row.seconds or 0)
        self._process.close()
        return row

    def _is_warm(self, solver: Solver, trial: TrialSpec, cell: Cell) -> bool:
        if solver.estimates is not None or not trial.setting.is_timed:
            return True
        return _warmth(solver, trial.setting, cell) in self._process.memory.warm

    def _warm_up(self, solver: Solver, trial: TrialSpec, cell: Cell) -> None:
        """Solve a problem of the same shape, which shares nothing with any that is scored."""
        budget = self._budgets[solver.key]
        if self._is_warm(solver, trial, cell) or not budget.allows_more:
            return
        started = time.monotonic()
        (row,) = self._process.solve(
            solver, trial._replace(is_warm_up=True), [cell], may_retry=False
        )
        if solver.key in self._process.memory.solvers:
            budget.warm_up = row.seconds or 0
            self._process.memory.warm.add(_warmth(solver, trial.setting, cell))
        else:  # it cost the process
            budget.spend(time.monotonic() - started + _FREE_SECONDS)

    def _solve_all(
        self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell], singly: Sequence[Cell]
    ) -> Iterator[list[Row]]:
        together = [cell for cell in cells if cell not in singly]
        is_large = trial.tallest.n * trial.tallest.m >= _LEAST_BATCHED_ENTRIES
        if not (solver.batched and is_large and len(together) >= _LEAST_BATCH):
            together = []
        for cell in cells:
            if not together or cell in singly:
                self._forget_signals(solver, trial, [cell])
                yield self._solve(solver, trial, [cell])
        for start in range(0, len(together), _LARGEST_BATCH):
            batch = together[start : start + _LARGEST_BATCH]
            self._forget_signals(solver, trial, batch)
            rows = self._solve(solver, trial, batch)
            if all(row.mse is not None for row in rows):
                yield rows
                continue
            # Find out which cells are to blame, in a process that has seen none of them.
            if not solver.is_trusted:
                self._process.close()
            yield from (self._solve(solver, trial, [cell]) for cell in batch)

    def _solve(self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell]) -> list[Row]:
        was_warm = self._is_warm(solver, trial, cells[0])
        rows = self._process.solve(solver, trial, cells)
        for cell, row in zip(cells, rows, strict=True):
            if row.mse is not None:
                row.untimed = row.untimed or not was_warm
                self._budgets[solver.key].add_scored(row.seconds or 0)
                if len(cells) == 1 and solver.key in self._process.memory.solvers:
                    self._process.memory.warm.add(_warmth(solver, trial.setting, cell))
        return rows


def _warmth(solver: Solver, setting: Traits, cell: Cell) -> object:
    """Solves that agree in this warm each other up. Only a plug-in may compile for each shape."""
    if solver.is_trusted:
        return solver.code.attribute, *setting.kinds
    return setting.key, cell.n, cell.m


def _rows(cell: Cell) -> int:
    return cell.m
