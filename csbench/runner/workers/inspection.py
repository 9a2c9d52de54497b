"""Running users' code for the first time, where a crash or a hang costs nothing."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from csbench.errors import InputError
from csbench.runner.entries import entries_of
from csbench.runner.identity.code import Code, Plugin, inspect_plugin, pickled, search_path
from csbench.runner.identity.resolving import resolve
from csbench.runner.identity.solver import Solver
from csbench.runner.keys import Design, Keys
from csbench.runner.plan import Assumed, Plan, assumed_by, make_plan, plan_in_worker
from csbench.runner.settings import Setting
from csbench.runner.workers.worker import Worker, WorkerLost

_IMPORT_SECONDS = 120


class Prepared(NamedTuple):
    plan: Plan
    solvers: list[Solver]


def prepare(keys: Keys, design: Design, settings: Sequence[Setting] | None) -> Prepared:
    """Without `settings`, they are built in a worker, since that takes the user's code."""
    entries = entries_of(keys.algorithms)
    assumed = assumed_by(entries, keys.folder)
    are_ours = all(table["prior"].is_built_in for table in assumed.values() if "prior" in table)
    with closing(Worker(keys.folder)) as worker:
        if settings is not None and are_ours:
            plan, _ = make_plan(design, settings, assumed)
        else:
            plan = _plan_in(worker, keys, design, assumed)
        return Prepared(plan, resolve(entries, plan, keys.folder, _Inspector(worker)))


def _plan_in(worker: Worker, keys: Keys, design: Design, assumed: Assumed) -> Plan:
    folders = (str(keys.folder), str(Path.cwd()), *search_path())
    code = Code(pickled=pickled((design, assumed), "the experiment's parts"), search_path=folders)
    request, _ = code.with_modules_of((design, assumed))
    try:
        return worker.call(plan_in_worker, request, timeout=_IMPORT_SECONDS / 2 + keys.timeout)
    except WorkerLost as lost:
        raise InputError(
            f"One of the experiment's own parts failed: {lost}\n{lost.log}".strip()
        ) from None


class _Inspector:
    """Only the functions of one module share a process."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._module: object = None

    def __call__(self, code: Code, parameter_sets: list[dict[str, Any]]) -> Plugin:
        if self._module != (module := (code.module, code.sources)):
            self._module = module
            self._worker.close()
        try:
            return self._worker.call(inspect_plugin, code, parameter_sets, timeout=_IMPORT_SECONDS)
        except WorkerLost as lost:
            target = f"{code.module}:{code.attribute}"
            raise InputError(f"Cannot import {target}: {lost}\n{lost.log}".strip()) from None
