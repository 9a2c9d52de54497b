"""One core's worker process, which may die at any time, and what it has been given so far."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from csbench.errors import InputError
from csbench.model.cell import Cell
from csbench.model.instances import Model
from csbench.runner.identity.inputs import Surroundings
from csbench.runner.identity.solver import Solver
from csbench.runner.rows import FAILURES, Input, InputKind, Row
from csbench.runner.tasks import Job
from csbench.runner.workers.worker import Worker, WorkerLost

_SET_UP_SECONDS = 3600


class TrialSpec(NamedTuple):
    model: Model
    tallest: Cell
    number: int


@dataclass
class Memory:
    """What a process holds and has seen. It ends with the process."""

    owner: object = None
    """The key of the one plug-in that it is for, with anything else that it may not mix."""
    solvers: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    trial: tuple[str, Cell, int, bool] | None = None
    warm: set[object] = field(default_factory=set)
    signals: set[bytes] = field(default_factory=set)


class SolverProcess:
    def __init__(self, job: Job, memory_limit: float) -> None:
        self.memory = Memory()
        self._job, self._worker = job, Worker(job.folder, memory_limit, self._note_input)
        self._surroundings = Surroundings(job.folder)
        self._inputs: dict[str, dict[Input, None]] = {}
        self._reader: Solver | None = None
        self._has_read = False
        self._name = uuid.uuid4().hex

    def renew(self) -> None:
        """End the process. The next call starts another."""
        self._worker.close()
        self.memory = Memory(self.memory.owner)

    def stop(self) -> None:
        self._worker.stop()

    def solve(
        self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell], may_retry: bool = True
    ) -> list[Row]:
        """A row for each cell, whatever happens to the process."""
        timeout = self._job.timeout * len(cells)
        self._prepare(solver, trial)
        self._has_read = False
        try:
            rows: list[Row] = self._worker.call("solve", solver.key, cells, timeout=timeout)
        except WorkerLost as lost:
            self.renew()
            if lost.may_be_blameless and may_retry:
                rows = self.solve(solver, trial, cells, may_retry=False)
                rows[0].untimed = True  # the new process was cold
                return rows
            rows = self._lost_rows(solver, trial, cells, lost)
        else:
            rows = [self._judged(row) for row in rows]
        inputs = tuple(self._inputs.get(solver.key, ()))
        for row in rows:
            row.inputs = inputs
        return rows

    def _judged(self, row: Row) -> Row:
        timeout = self._job.timeout
        if self._worker.was_suspended and row.mse is not None:
            row.seconds = None
        if (row.seconds or 0) > timeout:
            row.status, row.message = "timeout", f"It took longer than {timeout:g} s."
            row.mse, row.iterations, row.seconds = None, None, timeout
        # What it read for the first time was not warm, or was an earlier solve's work.
        row.untimed = (row.untimed or self._has_read) and row.mse is not None
        if row.status in FAILURES and self._worker.output:
            row.log = f"{self._worker.output}\n{row.log}"
        return row

    def _lost_rows(
        self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell], lost: WorkerLost
    ) -> list[Row]:
        try:
            self._open(trial, draw_now=False)
            guesses = self._worker.call("guess_mse", cells, timeout=_SET_UP_SECONDS)
        except WorkerLost as again:
            raise _cannot_prepare(solver, trial, again) from None
        return [
            Row(
                solver.key,
                trial.model.key,
                *cell,
                trial=trial.number,
                status=lost.status,
                guess_mse=guess_mse,
                seconds=self._job.timeout if lost.status == "timeout" else None,
                message=str(lost),
                log=lost.log,
            )
            for cell, guess_mse in zip(cells, guesses, strict=True)
        ]

    def _prepare(self, solver: Solver, trial: TrialSpec, may_retry: bool = True) -> None:
        try:
            self._open(trial, draw_now=solver.estimates is None)
            if solver.key not in self.memory.solvers:
                self._add(solver)
        except WorkerLost as lost:
            self.renew()
            if not (lost.may_be_blameless and may_retry):
                raise _cannot_prepare(solver, trial, lost) from None
            self._prepare(solver, trial, may_retry=False)

    def _open(self, trial: TrialSpec, draw_now: bool) -> None:
        key = trial.model.key
        if key not in self.memory.models:
            self._worker.call("add_model", trial.model, timeout=_SET_UP_SECONDS)
            self.memory.models.add(key)
        wanted = key, trial.tallest, trial.number
        if self.memory.trial not in ((*wanted, True), (*wanted, draw_now)):
            self._worker.call("open_trial", *wanted, draw_now, timeout=_SET_UP_SECONDS)
            self.memory.trial = *wanted, draw_now

    def _add(self, solver: Solver) -> None:
        if solver.is_trusted:
            self._worker.call("add", solver, timeout=_SET_UP_SECONDS)
        else:
            self._reader = solver
            self._job.scratch.mkdir(mode=0o700, exist_ok=True)
            arguments = solver, self._job.started, self._job.scratch, self._name
            self._worker.call("add_watched", *arguments, timeout=_SET_UP_SECONDS)
        self.memory.solvers.add(solver.key)

    def _note_input(self, kind: InputKind, name: str) -> None:
        solver = self._reader
        assert solver is not None
        state = self._surroundings.state(kind, name, solver.code.search_path)
        self._inputs.setdefault(solver.key, {})[Input(kind, name, state)] = None
        if kind in (InputKind.FILE, InputKind.PACKAGE, InputKind.CSBENCH):
            self._has_read = True


def _cannot_prepare(solver: Solver, trial: TrialSpec, lost: WorkerLost) -> InputError:
    message = f"Cannot prepare trial {trial.number} for {solver.label}. {lost}"
    return InputError(f"{message}\n{lost.log}")
