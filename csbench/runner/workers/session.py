"""What happens inside a worker: drawing a trial, running a solver on it, and scoring the answer."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numba
import numpy as np

from csbench.algorithms.registry import Algorithm
from csbench.errors import InputError, NotApplicable, OverBudget
from csbench.model.cell import Cell
from csbench.model.estimate import Estimate, InvalidEstimate
from csbench.model.model import Model
from csbench.model.trial import Trial
from csbench.runner.estimate_files import read_estimate
from csbench.runner.identity.code import Code
from csbench.runner.identity.disk_state import DiskState
from csbench.runner.identity.mentions import strings_in
from csbench.runner.identity.solver import Solver
from csbench.runner.identity.watching import Watch
from csbench.runner.plan import Parts, Shipment
from csbench.runner.rows import InputKind, Row
from csbench.runner.tasks import TrialSpec, Workspace
from csbench.runner.workers.clock import Stopwatch
from csbench.runner.workers.explaining import explain, storable
from csbench.runner.workers.scoring import row_of
from csbench.runner.workers.seeding import GlobalGenerators

_STATUSES = {NotApplicable: "skipped", InvalidEstimate: "invalid", OverBudget: "timeout"}
_DRAWING, _SCORING = "drawing an instance", "measuring the metrics"
_TOO_QUICK_TO_ANNOUNCE = 0.005  # seconds


class PartFailed(InputError):
    """An instance could not be drawn, which is no algorithm's fault."""


class Session:
    """Keeps the experiment's parts, the trial and the loaded solvers between solves.

    `report` hears of each thing that users' code reads, and whether a part or a solver read it.
    `announce` hears when work starts that is not the solver's, and "" when it ends.
    """

    trial: Trial

    def __init__(
        self,
        report: Callable[[bool, InputKind, str], None] = lambda *_: None,
        announce: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.stopwatch, self.imports = Stopwatch(), ExitStack()
        self._report, self._announce, self._generators = report, announce, GlobalGenerators()
        self._watch: Watch | None = None
        self._parts_watch: Watch | None = None
        self._spec: TrialSpec | None = None
        self._stand_ins: dict[str, Model] = {}
        self._quick_work: set[object] = set()
        self._signals_seen: set[bytes] = set()
        self._solvers: dict[str, Solver] = {}
        self._loaded: dict[str, tuple[Algorithm, dict[str, Any]]] = {}

    def add_parts(self, shipment: Shipment, workspace: Workspace | None = None) -> None:
        """They come first. A solver's modules then hide theirs, and share no variable with them."""
        self._workspace, self._has_users_parts = workspace, shipment.has_users_code
        if shipment.has_users_code:
            self.imports.enter_context(shipment.code.imports())
            self._parts_watch = self._watch_over("parts", shipment.code, shipment.strings)
        self._parts: Parts = shipment.code.load()

    def add(self, solver: Solver) -> None:
        """Import a solver now, so that its first solve is not charged for that."""
        self._solvers[solver.key] = solver
        if solver.estimates is not None:
            return
        if not solver.is_trusted or solver.code.sources:
            self.imports.enter_context(solver.code.imports())
        if not solver.is_trusted:
            self._watch = self._watch_over(
                solver.key, solver.code, solver.strings | strings_in(solver.code)
            )
            if self._watch is not None:
                sys.meta_path.insert(0, self._generators)
            self._generators.seed(0)
        with _watched_by(self._watch):
            algorithm = replace(solver.code.load(), name=solver.label, needs=solver.needs)
            self._loaded[solver.key] = algorithm, solver.code.unpickle(solver.parameters)
        if (version := algorithm.required_version) != solver.version:
            raise InputError(
                f"A worker has {algorithm.requires} {version or '(none)'}, and the machine "
                f"that started the run has {solver.version or 'none'}. Install the same."
            )

    def _watch_over(self, key: str, code: Code, strings: frozenset[str]) -> Watch | None:
        """Its hooks stay for good, so only a worker has one."""
        if self._workspace is None:
            return None
        _, started, scratch, lane = self._workspace
        scratch.mkdir(mode=0o700, exist_ok=True)
        # Numba's own cache misses a change to anything but a function's file, so it starts empty.
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = str(scratch / lane / key)
        disk = DiskState(key, started, scratch / "written")
        return Watch(code, strings, disk, str(scratch), partial(self._report, key == "parts"))

    @property
    def _has_children(self) -> bool:
        return self._watch is not None and self._watch.has_children

    @contextmanager
    def _aside(self, doing: str, spec: TrialSpec, size: int) -> Iterator[None]:
        """Work whose time and faults are not the solver's."""
        work = doing, spec.setting.key, spec.tallest, spec.is_warm_up, spec != self._spec, size
        is_announced = self._has_users_parts or work not in self._quick_work
        if is_announced:
            self._announce(doing)
        started = time.perf_counter()
        try:
            with _watched_by(self._parts_watch):
                yield
        except InvalidEstimate:
            raise
        except Exception as error:
            message, log = (str(error), "") if isinstance(error, InputError) else explain(error)
            raise PartFailed(
                f"Trial {spec.number} failed while {doing}: {message}\n{log}".strip()
            ) from None
        finally:
            if is_announced:
                self._announce("")
        if time.perf_counter() - started < _TOO_QUICK_TO_ANNOUNCE:
            self._quick_work.add(work)

    def _open(self, spec: TrialSpec) -> Trial:
        if spec != self._spec:
            model = self._parts.models[spec.setting.key]
            if spec.is_warm_up:
                model = self._stand_in(model, spec)
            before = None if self._spec is None else self.trial
            self._spec, self.trial = spec, Trial(model, spec.tallest, spec.number, before)
        return self.trial

    def _stand_in(self, model: Model, spec: TrialSpec) -> Model:
        """It is new in each run, so that no cache on disk has met it."""
        assert self._workspace is not None
        if model.key not in self._stand_ins:
            repeats = spec.setting.matrix_repeats
            self._stand_ins[model.key] = model.for_warming_up(self._workspace.run, repeats)
        return self._stand_ins[model.key]

    def _digests(self, cells: Sequence[Cell]) -> set[bytes]:
        return {self.trial.model.signal.digest(self.trial.truth(cell).x, cell) for cell in cells}

    def has_seen(self, spec: TrialSpec, cells: Sequence[Cell]) -> bool:
        with self._aside(_DRAWING, spec, 0):
            self._open(spec)
            return not self._signals_seen.isdisjoint(self._digests(cells))

    def estimate(self, key: str, spec: TrialSpec) -> Estimate:
        return self.estimates(key, spec, [spec.tallest])[0][0]

    def estimates(
        self, key: str, spec: TrialSpec, cells: Sequence[Cell]
    ) -> tuple[list[Estimate], float | None]:
        """A solver's estimates, and the time that it took. Its exceptions pass through."""
        solver = self._solvers[key]
        if solver.estimates is not None:
            estimate, seconds = read_estimate(solver.estimates, self._open(spec), cells[0])
            return [estimate], seconds
        with self._aside(_DRAWING, spec, len(cells)):
            trial, assumed = self._open(spec), self._parts.assumptions[solver.assume]
            problems = trial.problems(cells, solver.needs == "support", assumed)
            if not (solver.is_trusted or spec.is_warm_up) and trial.model.signal.can_recur:
                self._signals_seen |= self._digests(cells)
        algorithm, parameters = self._loaded[key]
        seed = trial.seed_of("algorithm", cells[0])
        if not solver.is_trusted:
            self._generators.seed(seed)
        # A built-in solver reads nothing itself, but may call a part that does.
        with np.errstate(), _watched_by(self._watch or self._parts_watch):
            self.stopwatch.start(self._has_children)
            estimates = algorithm.solve(problems, parameters, seed)
            seconds = self.stopwatch.stop(self._has_children)
        signal_recurs = spec.setting.signal_recurs and not spec.is_warm_up
        if self._watch is not None and (objection := self._watch.objection(signal_recurs)):
            raise InvalidEstimate(objection)
        return estimates, seconds

    def solve(self, key: str, spec: TrialSpec, cells: Sequence[Cell]) -> list[Row]:
        """A row for each cell. Only a cell solved by itself has a time."""
        try:
            estimates, seconds = self.estimates(key, spec, cells)
            products, needed = self.trial.costs
            rows = self._rows(key, spec, cells, estimates)
        except PartFailed as error:
            if not spec.is_warm_up:
                raise
            return self.unsolved(key, spec, cells, "error", str(error), "")
        except (NotApplicable, InvalidEstimate, OverBudget) as error:
            status = next(name for kind, name in _STATUSES.items() if isinstance(error, kind))
            return self.unsolved(key, spec, cells, status, storable(str(error)), "")
        except Exception as error:
            return self.unsolved(key, spec, cells, "error", *explain(error))
        for row in rows:
            row.seconds = seconds if len(cells) == 1 else None
            row.untimed = self._watch is not None and self._watch.keeps_state_on_disk
            row.products, row.needed = products, needed
        return rows

    def unsolved(
        self, key: str, spec: TrialSpec, cells: Sequence[Cell], status: str, message: str, log: str
    ) -> list[Row]:
        _, needed = self._open(spec).costs
        rows = self._rows(key, spec, cells, [None] * len(cells))
        for row in rows:
            row.status, row.message, row.log, row.needed = status, message, log, needed
        return rows

    def _rows(
        self, key: str, spec: TrialSpec, cells: Sequence[Cell], estimates: Sequence[Estimate | None]
    ) -> list[Row]:
        pairs = zip(cells, estimates, strict=True)
        if spec.is_warm_up:  # nothing of it is kept but its time
            return [Row(key, "", *cell, spec.number, "ok", 0.0) for cell in cells]
        with self._aside(_SCORING, spec, len(cells)):
            return [
                row_of(key, self.trial, cell, self._parts.metrics, each) for cell, each in pairs
            ]


def _watched_by(watch: Watch | None) -> AbstractContextManager[None]:
    return nullcontext() if watch is None else watch.active()
