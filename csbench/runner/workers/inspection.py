"""Importing plug-ins for the first time, where a crash or a hang costs nothing."""

from contextlib import closing
from typing import Any

from csbench.errors import InputError
from csbench.runner.experiment import Experiment
from csbench.runner.identity.code import Code, Plugin, inspect_plugin
from csbench.runner.identity.resolving import resolve
from csbench.runner.identity.solver import Solver
from csbench.runner.workers.worker import Worker, WorkerLost

_IMPORT_SECONDS = 120


def solvers_of(experiment: Experiment) -> list[Solver]:
    with closing(Worker(experiment.folder)) as worker:
        return resolve(experiment, _Inspector(worker))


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
