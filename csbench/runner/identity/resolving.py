"""Turning an experiment's list of algorithms into solvers: code, parameters and a label."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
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
from csbench.runner.experiment import MAX_SOLVES, Experiment
from csbench.runner.identity.code import Code, Plugin
from csbench.runner.identity.fingerprint import Fingerprint
from csbench.runner.identity.module_values import module_values
from csbench.runner.identity.solver import Solver
from csbench.runner.identity.sources import csbench_digest, local_sources
from csbench.runner.rows import NOT_BUILT_IN

MAX_ALGORITHMS = 1000
_RESERVED = ("name", "label", "needs", "estimates")
# What any plug-in can call without importing it: its problem and the prior.
_GIVEN_MODULES = ("csbench.model.problem", "csbench.model.block_priors")

Inspector = Callable[[Code, list[dict[str, Any]]], Plugin]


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


def resolve(experiment: Experiment, inspect: Inspector) -> list[Solver]:
    """Every solver of an experiment, with the genie added if there is no bound to score against.

    `inspect` imports a plug-in in another process.
    """
    items = experiment.algorithms
    items = list(items) if isinstance(items, list | tuple) else [items]
    if not items:
        raise InputError("The experiment has no algorithms.")
    entries = [_Entry.of(item) for item in items]
    _check_size(sum(len(entry.parameter_sets) for entry in entries), experiment)
    resolver = _Resolver(experiment.folder, inspect)
    solvers = [solver for entry in entries for solver in resolver.solvers(entry)]
    lacks_bound = any(setting.lacks_bound for setting in experiment.settings)
    if lacks_bound and not any(solver.is_genie for solver in solvers):
        solvers += resolver.solvers(_Entry.of("genie"))
    labels = set()
    for solver in solvers:
        if solver.label in labels:
            raise InputError(f"Two algorithms are called {solver.label!r}. Give one a `label`.")
        labels.add(solver.label)
    return solvers


def _check_size(algorithms: int, experiment: Experiment) -> None:
    if algorithms > MAX_ALGORITHMS:
        raise InputError(
            f"An experiment may have at most {MAX_ALGORITHMS:,} algorithms, counting each point "
            f"of a sweep, not {algorithms:,}."
        )
    if (solves := algorithms * experiment.problem_count) > MAX_SOLVES:
        raise InputError(
            f"Algorithms times cells times trials may be at most {MAX_SOLVES:,}, not {solves:,}."
        )


@dataclass(frozen=True)
class _Found:
    """What an entry's name stands for. `identity` is as in `Solver`."""

    name: str
    plugin: Plugin
    identity: dict[str, str]
    is_built_in: bool = False
    strings: frozenset[str] = frozenset()


@dataclass
class _Resolver:
    folder: Path
    inspect: Inspector

    def solvers(self, entry: _Entry) -> Iterator[Solver]:
        if entry.estimates is not None:
            yield self._of_estimates(entry)
            return
        found = self._find(entry)
        if entry.needs not in (None, found.plugin.needs) and found.is_built_in:
            raise InputError(f"{found.name} is built in, and what it needs cannot be changed.")
        for parameters in entry.parameter_sets:
            yield _with_parameters(found, entry, parameters)

    def _of_estimates(self, entry: _Entry) -> Solver:
        for name in entry.parameter_sets[0]:
            raise unknown("key beside estimates:", name, _RESERVED)
        folder = self.folder / Path(str(entry.estimates)).expanduser()
        files = estimate_files(folder)
        digests = sorted(f"{file.name} {digest}" for file, digest in files.values())
        return Solver(
            label=entry.label or folder.name,
            identity={"its folder of estimates": str(Fingerprint(digests))},
            needs=entry.needs or "prior",
            is_trusted=True,
            estimates=files,
            definition=f"estimates in {entry.estimates}",
        )

    def _find(self, entry: _Entry) -> _Found:
        target = entry.target
        if callable(target):
            algorithm = registry.of_function(target)
            return _of_object(algorithm.name, algorithm, entry)
        if not isinstance(target, str):
            raise InputError(f"An algorithm is a name, a table or a function, not {target!r}.")
        search_path = (str(self.folder), str(Path.cwd()), *_search_path())
        source, colon, attribute = (part.strip() for part in target.rpartition(":"))
        if colon and source.endswith(".py"):
            path = (self.folder / Path(source).expanduser()).resolve()
            code = Code.of_file(path, attribute, search_path)
            # Two copies of one file differ by what lies beside them.
            return self._of_module(attribute, code, os.path.normpath(source), entry)
        if colon:
            code = Code(source, attribute, search_path=search_path)
            return self._of_module(attribute, code, source, entry)
        for name in (attribute, plain_name(attribute)):
            if registered := registry.registered(name):
                return _of_object(name, registered, entry)
            for point in entry_points(group=registry.ENTRY_POINT_GROUP, name=name):
                code = Code(point.module, point.attr, search_path=_search_path())
                return self._of_module(name, code, point.module, entry)
        if target.endswith(".py"):
            raise InputError(f'Name the function in the file too, as in "{target}:solve".')
        raise unknown("algorithm", target, registry.names())

    def _of_module(self, name: str, code: Code, place: str, entry: _Entry) -> _Found:
        plugin = self.inspect(code, entry.parameter_sets)
        identity = {
            "its function": str(Fingerprint(place, code.attribute)),
            "csbench": csbench_digest(*_GIVEN_MODULES),
        }
        return _Found(name, plugin, identity)


def _search_path() -> tuple[str, ...]:
    """In full, since a worker has another working folder."""
    return tuple(str(Path(folder).absolute()) for folder in sys.path)


def _of_object(name: str, algorithm: Algorithm, entry: _Entry) -> _Found:
    for parameters in entry.parameter_sets:
        algorithm.check_parameters(parameters)
    function = algorithm.function
    if registry.is_built_in(algorithm):
        plugin = Plugin.of(Code(function.__module__, function.__name__), algorithm)
        identity = {
            "its function": function.__name__,
            "csbench": csbench_digest(function.__module__),
        }
        return _Found(name, plugin, identity, is_built_in=True)
    code = Code(pickled=_pickled(algorithm, algorithm.name), search_path=_search_path())
    code, reached = _with_modules_of(function, code)
    identity = {"its function": str(reached), "csbench": csbench_digest(*_GIVEN_MODULES)}
    return _Found(name, Plugin.of(code, algorithm), identity, strings=frozenset(reached.strings))


def _with_modules_of(value: Any, code: Code) -> tuple[Code, Fingerprint]:
    """The code with the user's modules that a value refers to, as they are in this process."""
    reached = Fingerprint(value)
    values = module_values(reached, local_sources(reached.modules))
    sources = {**local_sources(sorted(reached.modules)), **code.sources}
    return replace(code, sources=sources, values=(*code.values, *values)), reached


def _with_parameters(found: _Found, entry: _Entry, parameters: dict[str, Any]) -> Solver:
    name, plugin = found.name, found.plugin
    # A parameter may itself be a function from one of the user's modules.
    code, reached = _with_modules_of(sorted(parameters.items()), plugin.code)
    needs = entry.needs or plugin.needs
    identity = found.identity | {
        "a parameter": str(reached),
        "what it is told": needs,
        "the package that it requires": plugin.version or "",
    }
    for module, source in code.sources.items():
        identity[f"the module {module}"] = str(Fingerprint(source.contents))
    definition = _call(entry.target if isinstance(entry.target, str) else name, parameters)
    if name in registry.BUILT_IN and not found.is_built_in:
        definition += NOT_BUILT_IN
    return Solver(
        label=_call(entry.label or name, parameters, entry.swept if entry.label else None),
        identity=identity,
        needs=needs,
        is_trusted=found.is_built_in,
        batched=plugin.batched,
        code=code,
        parameters=_pickled(parameters, f"the parameters of {name}"),
        strings=found.strings | reached.strings,
        is_genie=found.is_built_in and code.attribute == "genie",
        definition=definition,
        version=plugin.version,
    )


def _pickled(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot send {what} to a worker process: {error}.") from None
