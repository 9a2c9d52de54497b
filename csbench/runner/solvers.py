"""Turning an experiment's list of algorithms into solvers: code, parameters, a label and a key.

The key names everything that a solver's results depend on. Stored rows are reused only under it.
"""

import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import cloudpickle

from csbench.algorithms import registry
from csbench.algorithms.registry import Algorithm
from csbench.errors import InputError, unknown
from csbench.model.catalog import plain_name
from csbench.runner.axes import sweep
from csbench.runner.exchange import estimate_files
from csbench.runner.experiment import Experiment
from csbench.runner.fingerprint import Fingerprint
from csbench.runner.plugins import Code, Inspection, inspect_plugin
from csbench.runner.session import Solver
from csbench.runner.sources import Dependencies, dependencies
from csbench.runner.worker import Worker, WorkerLost

_IMPORT_SECONDS = 120
_RESERVED = ("name", "label", "needs", "estimates")


@dataclass(frozen=True)
class _Entry:
    """One item of the list, with a set of parameters for each point of its sweep."""

    target: Any
    label: str | None
    needs: str | None
    estimates: Any
    parameter_sets: list[dict[str, Any]]
    swept: list[str]

    @classmethod
    def of(cls, item: Any) -> "_Entry":
        table = dict(item) if isinstance(item, Mapping) else {"name": item}
        spelling = {key.lower(): key for key in table}
        target, label, needs, estimates = (table.pop(spelling.get(key), None) for key in _RESERVED)
        if (target is None) == (estimates is None):
            raise InputError(
                f"An algorithm needs either a name or a folder of estimates: {item!r}."
            )
        if needs is not None and (needs := plain_name(needs)) not in registry.SHOWN:
            raise unknown("value of needs", needs, registry.SHOWN)
        swept = [key for key, value in table.items() if isinstance(value, list)]
        sets = sweep(table, target)
        return cls(target, None if label is None else str(label), needs, estimates, sets, swept)


def _call(name: str, parameters: Mapping[str, Any], shown: list[str] | None = None) -> str:
    values = ", ".join(
        f"{key}={_brief(value)}"
        for key, value in parameters.items()
        if shown is None or key in shown
    )
    return f"{name}({values})" if values else name


def _brief(value: Any) -> str:
    if isinstance(value, str | int | float | list | tuple | dict | None):
        return str(value)
    name = getattr(value, "__name__", "<")
    return f"{type(value).__name__}-{str(Fingerprint(value))[:4]}" if name[0] == "<" else name


def solvers_of(experiment: Experiment) -> list[Solver]:
    """Every solver of an experiment, with the genie added if there is no bound to score against."""
    items = experiment.algorithms
    items = list(items) if isinstance(items, list | tuple) else [items]
    if not items:
        raise InputError("The experiment has no algorithms.")
    with closing(Worker()) as inspector:
        resolver = _Resolver(experiment.folder, inspector)
        solvers = [solver for item in items for solver in resolver.solvers(_Entry.of(item))]
        lacks_bound = any(setting.model.why_no_bound for setting in experiment.settings)
        if lacks_bound and not any(solver.is_genie for solver in solvers):
            solvers += resolver.solvers(_Entry.of("genie"))
    labels = set()
    for solver in solvers:
        if solver.label in labels:
            raise InputError(f"Two algorithms are called {solver.label!r}. Give one a `label`.")
        labels.add(solver.label)
    return solvers


@dataclass
class _Resolver:
    folder: Path
    inspector: Worker  # plug-ins are first imported there, where a crash or a hang costs nothing

    def solvers(self, entry: _Entry) -> Iterator[Solver]:
        if entry.estimates is not None:
            yield self._of_estimates(entry)
            return
        name, found, identity = self._identify(entry)
        needs = entry.needs or found.needs
        if entry.needs not in (None, found.needs) and found.code.module.startswith("csbench."):
            raise InputError(f"{name} is built in, and what it needs cannot be changed.")
        for parameters in entry.parameter_sets:
            key = Fingerprint(identity, found.version, needs, sorted(parameters.items()))
            # A parameter may itself be a function from one of the user's modules.
            borrowed = dependencies(key.modules)
            key.add(_contents(borrowed))
            code = replace(found.code, sources={**borrowed.local, **found.code.sources})
            is_genie = (code.module, code.attribute) == ("csbench.algorithms.linear", "genie")
            pickled = _pickled(parameters, f"the parameters of {name}")
            label = _call(entry.label or name, parameters, entry.swept if entry.label else None)
            definition = _call(entry.target if isinstance(entry.target, str) else name, parameters)
            if name in registry.BUILT_IN and not code.module.startswith("csbench."):
                definition += ", not the built-in one"
            yield Solver(
                label,
                str(key),
                needs,
                found.batched,
                code,
                pickled,
                is_genie=is_genie,
                definition=definition,
                version=found.version,
            )

    def _of_estimates(self, entry: _Entry) -> Solver:
        for name in entry.parameter_sets[0]:
            raise unknown("key beside estimates:", name, _RESERVED)
        folder = self.folder / Path(str(entry.estimates)).expanduser()
        files = estimate_files(folder)
        key = Fingerprint(sorted(f"{file.name} {digest}" for file, digest in files.values()))
        label, definition = entry.label or folder.name, f"estimates in {entry.estimates}"
        return Solver(
            label, str(key), entry.needs or "prior", estimates=files, definition=definition
        )

    def _identify(self, entry: _Entry) -> tuple[str, Inspection, Any]:
        """An entry's default label, its code, and the values that identify that code."""
        target = entry.target
        if callable(target):
            algorithm = registry.of_function(target)
            return algorithm.name, *self._of_object(algorithm, entry)
        if not isinstance(target, str):
            raise InputError(f"An algorithm is a name, a table or a function, not {target!r}.")
        search_path = (str(self.folder), str(Path.cwd()), *sys.path)
        source, colon, attribute = (part.strip() for part in target.rpartition(":"))
        if colon and source.endswith(".py"):
            path = (self.folder / Path(source).expanduser()).resolve()
            return attribute, *self._of_module(Code.of_file(path, attribute, search_path), entry)
        if colon:
            return attribute, *self._of_module(Code(source, attribute, b"", search_path), entry)
        for name in (attribute, plain_name(attribute)):
            if found := registry.registered(name):
                return name, *self._of_object(found, entry)
            for point in entry_points(group=registry.ENTRY_POINT_GROUP, name=name):
                code = Code(point.module, point.attr, b"", tuple(sys.path))
                return name, *self._of_module(code, entry)
        if target.endswith(".py"):
            raise InputError(f'Name the function in the file too, as in "{target}:solve".')
        raise unknown("algorithm", target, registry.names())

    def _of_object(self, algorithm: Algorithm, entry: _Entry) -> tuple[Inspection, Any]:
        for parameters in entry.parameter_sets:
            algorithm.check_parameters(parameters)
        function, version = algorithm.function, algorithm.required_version
        if registry.is_built_in(algorithm):
            code, found = Code(function.__module__, function.__name__), Dependencies()
            identity: Any = function.__name__, _csbench_contents([function.__module__])
        else:
            fingerprint = Fingerprint(function)
            found = dependencies(fingerprint.modules)
            pickled = _pickled(algorithm, algorithm.name)
            code = Code(pickled=pickled, search_path=tuple(sys.path), sources=found.local)
            identity = str(fingerprint), _plugin_identity(found)
        return Inspection(code, algorithm.needs, algorithm.batched, found, version), identity

    def _of_module(self, code: Code, entry: _Entry) -> tuple[Inspection, Any]:
        try:
            arguments = code, entry.parameter_sets
            found = self.inspector.call(inspect_plugin, *arguments, timeout=_IMPORT_SECONDS)
        except WorkerLost as lost:
            raise InputError(f"Cannot import {entry.target}: {lost}\n{lost.log}".strip()) from None
        return found, (code.module, code.attribute, _plugin_identity(found.dependencies))


def _contents(found: Dependencies) -> list[tuple[str, bytes]]:
    return sorted((name, source.contents) for name, source in found.local.items())


def _csbench_contents(modules: list[str]) -> list[tuple[str, bytes]]:
    return _contents(dependencies(modules, of_csbench=True))


def _plugin_identity(found: Dependencies) -> Any:
    """Any plug-in can use the prior that it is given. One that imports csbench can use it all."""
    reachable = ["registry", *(registry.BUILT_IN.values() if found.uses_csbench else [])]
    own = _csbench_contents([f"csbench.algorithms.{module}" for module in reachable])
    return _contents(found), found.installed_files(), own


def _pickled(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot send {what} to a worker process: {error}.") from None
