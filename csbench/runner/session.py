"""What happens inside a worker: drawing a trial, running a solver on it, and scoring the answer."""

import pickle
import random
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from csbench.algorithms.registry import Algorithm, Estimate, InvalidEstimate
from csbench.errors import InputError, NotApplicable, OverBudget
from csbench.model.cell import Cell
from csbench.model.instances import Model, Trial
from csbench.runner import compiling
from csbench.runner.exchange import read_estimate
from csbench.runner.plugins import Code
from csbench.runner.rows import Row

_STATUSES = {NotApplicable: "skipped", InvalidEstimate: "invalid", OverBudget: "timeout"}
_MESSAGE_LENGTH = 500
_LOG_LENGTH = 6000
_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Solver:
    """An algorithm with its parameters (pickled), or files of estimates made elsewhere."""

    label: str
    key: str
    needs: str
    batched: bool = False
    code: Code = field(default_factory=Code)
    parameters: bytes = b""
    estimates: Mapping[str, tuple[Path, str]] | None = None
    is_genie: bool = False
    definition: str = ""
    version: str | None = None  # of the package that it requires


class Session:
    """Keeps the trial and the loaded solvers between solves."""

    trial: Trial

    def __init__(self) -> None:
        self.solvers: dict[str, Solver] = {}
        self._loaded: dict[str, tuple[Algorithm, dict[str, Any]]] = {}

    def add(self, solver: Solver) -> None:
        """Import a solver now, so that its first solve is not charged for that."""
        self.solvers[solver.key] = solver
        if solver.estimates is None:
            with solver.code.imports():
                algorithm = replace(solver.code.load(), name=solver.label, needs=solver.needs)
                self._loaded[solver.key] = algorithm, pickle.loads(solver.parameters)
                if (version := algorithm.required_version) != solver.version:
                    raise InputError(
                        f"A worker has {algorithm.requires} {version or '(none)'}, and the machine "
                        f"that started the run has {solver.version or 'none'}. Install the same."
                    )

    def open_trial(self, model: Model, cell: Cell, index: int, needs_matrix: bool) -> float:
        """Draw a trial with enough rows for `cell`, and return the MSE of guessing."""
        self.trial = Trial(model, cell, index)  # frees the last matrix first
        if needs_matrix:
            self.trial.problem(cell)
        return self.trial.guess_mse

    def estimates(self, key: str, cells: Sequence[Cell]) -> tuple[list[Estimate], float | None]:
        """A solver's estimates, and the time that it took. Its exceptions pass through."""
        solver = self.solvers[key]
        if solver.estimates is not None:
            estimate, seconds = read_estimate(solver.estimates, self.trial, cells[0])
            return [estimate], seconds
        problems = [self.trial.problem(cell) for cell in cells]
        with solver.code.imports(), np.errstate():
            algorithm, parameters = self._loaded[key]
            rng = self.trial.algorithm_stream(cells[0])
            random.seed(seed := int(rng.integers(2**32)))
            np.random.seed(seed)  # noqa: NPY002 - plug-ins do use the global generators
            start = time.perf_counter() - compiling.seconds()
            estimates = algorithm.solve(problems, parameters, rng)
            return estimates, time.perf_counter() - compiling.seconds() - start

    def solve(self, key: str, cells: Sequence[Cell]) -> list[Row]:
        """A row for each cell. Only a cell solved by itself has a time."""
        trial = self.trial

        def row(cell: Cell, status: str, **outcome: Any) -> Row:
            return Row(key, trial.model.key, *cell, trial.index, status, trial.guess_mse, **outcome)

        try:
            estimates, seconds = self.estimates(key, cells)
            errors = [trial.mse(estimate.x) for estimate in estimates]
            if not np.isfinite(errors).all():
                raise InvalidEstimate("The estimate is so large that its MSE overflows.")
        except (NotApplicable, InvalidEstimate, OverBudget) as error:
            status = next(name for kind, name in _STATUSES.items() if isinstance(error, kind))
            return [row(cell, status, message=_storable(str(error))) for cell in cells]
        except Exception as error:
            message, log = explain(error)
            return [row(cell, "error", message=message, log=log) for cell in cells]
        return [
            row(
                cell,
                "ok" if estimate.converged else "not-converged",
                mse=mse,
                seconds=seconds if len(cells) == 1 else None,
                iterations=estimate.iterations,
                products=None if trial.lazy is None else trial.lazy.products,
            )
            for cell, estimate, mse in zip(cells, estimates, errors, strict=True)
        ]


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
