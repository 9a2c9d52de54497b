"""What happens inside a worker: drawing a trial, running a solver on it, and scoring the answer."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numba
import numpy as np

from csbench.algorithms.registry import Algorithm, Estimate, InvalidEstimate
from csbench.errors import InputError, NotApplicable, OverBudget
from csbench.model.cell import Cell
from csbench.model.instances import Model, Trial
from csbench.runner.exchange import read_estimate
from csbench.runner.identity.disk_state import DiskState
from csbench.runner.identity.solver import Solver
from csbench.runner.identity.sources import PACKAGE_FOLDER
from csbench.runner.identity.watching import Watch
from csbench.runner.rows import InputKind, Row
from csbench.runner.workers.clock import Stopwatch
from csbench.runner.workers.seeding import GlobalGenerators

_STATUSES = {NotApplicable: "skipped", InvalidEstimate: "invalid", OverBudget: "timeout"}
_MESSAGE_LENGTH = 500
_LOG_LENGTH = 6000
_PACKAGE = str(PACKAGE_FOLDER)


class Session:
    """Keeps the trial and the loaded solvers between solves.

    `report` hears of each thing that a watched plug-in reads.
    """

    trial: Trial

    def __init__(self, report: Callable[[InputKind, str], None] = lambda *_: None) -> None:
        self.stopwatch, self.imports = Stopwatch(), ExitStack()
        self._report, self._generators = report, GlobalGenerators()
        self._watch: Watch | None = None
        self._models: dict[str, Model] = {}
        self._solvers: dict[str, Solver] = {}
        self._loaded: dict[str, tuple[Algorithm, dict[str, Any]]] = {}

    def add_watched(self, solver: Solver, run_started: float, scratch: Path, lane: str) -> None:
        """Give this process to one plug-in, for good."""
        # Numba's own cache misses a change to anything but a function's file, so it starts empty.
        cache_folder = str(scratch / lane / solver.key)
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = cache_folder
        self.imports.enter_context(solver.code.imports())
        sys.meta_path.insert(0, self._generators)
        disk = DiskState(solver.key, run_started, scratch / "written")
        self._watch = Watch(solver, disk, str(scratch), self._report)
        self._load(solver)

    def add(self, solver: Solver) -> None:
        if not solver.is_trusted or solver.code.sources:
            self.imports.enter_context(solver.code.imports())
        self._load(solver)

    def _load(self, solver: Solver) -> None:
        """Import a solver now, so that its first solve is not charged for that."""
        self._solvers[solver.key] = solver
        if solver.estimates is not None:
            return
        if not solver.is_trusted:
            self._generators.seed(0)
        with self._watching():
            algorithm = replace(solver.code.load(), name=solver.label, needs=solver.needs)
            self._loaded[solver.key] = algorithm, solver.code.unpickle(solver.parameters)
        if (version := algorithm.required_version) != solver.version:
            raise InputError(
                f"A worker has {algorithm.requires} {version or '(none)'}, and the machine "
                f"that started the run has {solver.version or 'none'}. Install the same."
            )

    def _watching(self) -> AbstractContextManager[None]:
        return nullcontext() if self._watch is None else self._watch.active()

    @property
    def _has_children(self) -> bool:
        return self._watch is not None and self._watch.has_children

    def add_model(self, model: Model) -> None:
        self._models[model.key] = model

    def open_trial(self, instances: str, tallest: Cell, index: int, draw_now: bool) -> None:
        """A trial with enough rows for that cell."""
        self.trial = Trial(self._models[instances], tallest, index)  # frees the last matrix first
        if draw_now and self.trial.model.is_timed:
            _ = self.trial.A

    def guess_mse(self, cells: Sequence[Cell]) -> list[float]:
        return [self.trial.guess_mse(self.trial.truth(cell)) for cell in cells]

    def estimates(self, key: str, cells: Sequence[Cell]) -> tuple[list[Estimate], float | None]:
        """A solver's estimates, and the time that it took. Its exceptions pass through."""
        solver = self._solvers[key]
        if solver.estimates is not None:
            estimate, seconds = read_estimate(solver.estimates, self.trial, cells[0])
            return [estimate], seconds
        algorithm, parameters = self._loaded[key]
        problems = self.trial.problems(cells, for_oracle=solver.needs == "support")
        seed = self.trial.seed_of("algorithm", cells[0])
        if not solver.is_trusted:
            self._generators.seed(seed)
        with np.errstate(), self._watching():
            self.stopwatch.start(self._has_children)
            estimates = algorithm.solve(problems, parameters, seed)
            seconds = self.stopwatch.stop(self._has_children)
        signal_recurs = self.trial.model.signals is not None
        if self._watch is not None and (objection := self._watch.objection(signal_recurs)):
            raise InvalidEstimate(objection)
        return estimates, seconds

    def solve(self, key: str, cells: Sequence[Cell]) -> list[Row]:
        """A row for each cell. Only a cell solved by itself has a time."""
        try:
            estimates, seconds = self.estimates(key, cells)
            seconds = seconds if len(cells) == 1 else None
            pairs = zip(cells, estimates, strict=True)
            return [self._scored(key, cell, estimate, seconds) for cell, estimate in pairs]
        except (NotApplicable, InvalidEstimate, OverBudget) as error:
            status = next(name for kind, name in _STATUSES.items() if isinstance(error, kind))
            message, log = _storable(str(error)), ""
        except Exception as error:
            status, (message, log) = "error", explain(error)
        instances, trial = self.trial.model.key, self.trial.index
        return [
            Row(key, instances, *cell, trial, status, guess_mse, message=message, log=log)
            for cell, guess_mse in zip(cells, self.guess_mse(cells), strict=True)
        ]

    def _scored(self, key: str, cell: Cell, estimate: Estimate, seconds: float | None) -> Row:
        trial, truth = self.trial, self.trial.truth(cell)
        if not np.isfinite(mse := truth.mse(estimate.x)):
            raise InvalidEstimate("The estimate is so large that its MSE overflows.")
        return Row(
            key,
            trial.model.key,
            *cell,
            trial=trial.index,
            status="ok" if estimate.converged else "not-converged",
            guess_mse=trial.guess_mse(truth),
            mse=mse,
            seconds=seconds,
            untimed=self._watch is not None and self._watch.keeps_state_on_disk,
            iterations=estimate.iterations,
            products=None if trial.lazy is None else trial.lazy.products,
        )


def _storable(text: str, length: int = _MESSAGE_LENGTH) -> str:
    shortened = text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"
    return shortened.encode(errors="replace").decode()


def explain(error: BaseException) -> tuple[str, str]:
    """A one-line message, and the traceback from where the user's own code begins."""
    report = traceback.TracebackException.from_exception(error)
    own = [frame for frame in report.stack if not frame.filename.startswith((_PACKAGE, "<frozen"))]
    if own or isinstance(error, SyntaxError | ImportError):
        del report.stack[: report.stack.index(own[0]) if own else None]
    message = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    return _storable(message), _storable("".join(report.format()), _LOG_LENGTH)
