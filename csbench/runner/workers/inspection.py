"""Importing a plug-in for the first time, in a process of its own."""

from contextlib import closing
from pathlib import Path
from typing import Any

from csbench.errors import InputError
from csbench.runner.experiment import Experiment
from csbench.runner.identity.code import Code, Plugin, inspect_plugin
from csbench.runner.identity.resolving import resolve
from csbench.runner.identity.solver import Solver
from csbench.runner.workers.worker import Worker, WorkerLost

_IMPORT_SECONDS = 120


def solvers_of(experiment: Experiment) -> list[Solver]:
    return resolve(experiment, _inspect)


def _inspect(code: Code, parameter_sets: list[dict[str, Any]], folder: Path) -> Plugin:
    with closing(Worker(folder)) as worker:
        try:
            return worker.call(inspect_plugin, code, parameter_sets, timeout=_IMPORT_SECONDS)
        except WorkerLost as lost:
            target = f"{code.module}:{code.attribute}"
            raise InputError(f"Cannot import {target}: {lost}\n{lost.log}".strip()) from None
