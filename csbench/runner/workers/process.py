"""One core's worker process, which may die at any time, and what it has been given so far."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from csbench.errors import InputError
from csbench.model.cell import Cell
from csbench.model.estimate import Estimate
from csbench.runner.identity.inputs import Surroundings
from csbench.runner.identity.solver import Solver
from csbench.runner.rows import FAILURES, Input, InputKind, Row
from csbench.runner.tasks import Job, TrialSpec, Workspace
from csbench.runner.workers.worker import Worker, WorkerLost

_SET_UP_SECONDS = 3600


@dataclass
class Memory:
    """What a process holds and has seen. It ends with the process."""

    owner: object = None
    """The key of the one plug-in that it is for, with anything else that it may not mix."""
    has_parts: bool = False
    solvers: set[str] = field(default_factory=set)
    warm: set[object] = field(default_factory=set)


class SolverProcess:
    def __init__(self, job: Job, memory_limit: float) -> None:
        self.memory = Memory()
        self._job, self._worker = job, Worker(job.folder, memory_limit, self._note_input)
        self._surroundings = Surroundings(job.folder)
        self._inputs: dict[str, dict[Input, None]] = defaultdict(dict)
        """By the key of the solver that read them, or under "" if a part did."""
        self._reader: Solver | None = None
        self._has_read = False
        self._workspace = Workspace(job.name, job.started, job.scratch, uuid.uuid4().hex)

    def close(self) -> None:
        """End the process. The next call starts another."""
        self._worker.close()
        self.memory = Memory(self.memory.owner)

    def stop(self) -> None:
        self._worker.stop()

    def has_seen(self, trial: TrialSpec, cells: Sequence[Cell]) -> bool:
        """Whether it has already been given the signal of one of these cells."""
        if not (self.memory.solvers and trial.setting.signal_can_recur):
            return False
        return self._set_up(trial, "has_seen", trial, cells)

    def estimate(self, solver: Solver, trial: TrialSpec) -> Estimate:
        self._prepare(solver, trial)
        try:
            return self._worker.call("estimate", solver.key, trial, timeout=self._job.timeout)
        except WorkerLost as lost:
            message = f"{solver.label} failed ({lost.status}): {lost}\n{lost.log}"
            raise InputError(message.strip()) from None

    def solve(
        self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell], may_retry: bool = True
    ) -> list[Row]:
        """A row for each cell, whatever the solver does to the process."""
        timeout = self._job.timeout * len(cells)
        self._prepare(solver, trial)
        self._has_read = False
        try:
            rows: list[Row] = self._worker.call("solve", solver.key, trial, cells, timeout=timeout)
        except WorkerLost as lost:
            aside = self._worker.aside
            self.close()
            if lost.may_be_blameless and may_retry:
                rows = self.solve(solver, trial, cells, may_retry=False)
                rows[0].untimed = True  # the new process was cold
                return rows
            if aside and not trial.is_warm_up:
                raise _failed_aside(aside, trial, lost) from None
            rows = self._lost_rows(solver, trial, cells, lost)
        else:
            rows = [self._judged(row) for row in rows]
        inputs = (*self._inputs[solver.key], *self._inputs[""])
        for row in rows:
            row.inputs = inputs
        return rows

    def _judged(self, row: Row) -> Row:
        timeout = self._job.timeout
        if self._worker.was_suspended and row.mse is not None:
            row.seconds = None
        if (row.seconds or 0) > timeout:
            row.status, row.message = "timeout", f"It took longer than {timeout:g} s."
            row.mse, row.iterations, row.metrics, row.seconds = None, None, None, timeout
        # What it read for the first time was not warm, or was an earlier solve's work.
        row.untimed = (row.untimed or self._has_read) and row.mse is not None
        if row.status in FAILURES and self._worker.output:
            row.log = f"{self._worker.output}\n{row.log}"
        return row

    def _lost_rows(
        self, solver: Solver, trial: TrialSpec, cells: Sequence[Cell], lost: WorkerLost
    ) -> list[Row]:
        self._prepare(None, trial)
        rows = self._set_up(
            trial, "unsolved", solver.key, trial, cells, lost.status, str(lost), lost.log
        )
        for row in rows:
            row.seconds = self._job.timeout if lost.status == "timeout" else None
        return rows

    def _prepare(self, solver: Solver | None, trial: TrialSpec, may_retry: bool = True) -> None:
        try:
            if not self.memory.has_parts:
                arguments = self._job.shipment, self._workspace
                self._worker.call("add_parts", *arguments, timeout=_SET_UP_SECONDS)
                self.memory.has_parts = True
            if solver is not None and solver.key not in self.memory.solvers:
                self._reader = solver
                self._worker.call("add", solver, timeout=_SET_UP_SECONDS)
                self.memory.solvers.add(solver.key)
        except WorkerLost as lost:
            self.close()
            if not (lost.may_be_blameless and may_retry):
                what = "the experiment's parts" if solver is None else solver.label
                raise _failed_aside(f"loading {what}", trial, lost) from None
            self._prepare(solver, trial, may_retry=False)

    def _set_up(self, trial: TrialSpec, method: str, *arguments: Any) -> Any:
        try:
            return self._worker.call(method, *arguments, timeout=_SET_UP_SECONDS)
        except WorkerLost as lost:
            raise _failed_aside(self._worker.aside or "drawing", trial, lost) from None

    def _note_input(self, is_parts: bool, kind: InputKind, name: str) -> None:
        reader = None if is_parts else self._reader
        code = self._job.shipment.code if reader is None else reader.code
        state = self._surroundings.state(kind, name, code.search_path)
        self._inputs["" if reader is None else reader.key][Input(kind, name, state)] = None
        if not is_parts and kind in (InputKind.FILE, InputKind.PACKAGE, InputKind.CSBENCH):
            self._has_read = True


def _failed_aside(doing: str, trial: TrialSpec, lost: WorkerLost) -> InputError:
    """No algorithm is to blame, so there is no row to store."""
    message = f"A worker failed while {doing}, in trial {trial.number}. {lost}"
    return InputError(f"{message}\n{lost.log}".strip())
