"""Turning an experiment's list of algorithms into solvers: code, parameters and a label."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from csbench.algorithms import registry
from csbench.algorithms.registry import Algorithm
from csbench.errors import InputError, unknown
from csbench.model.locations import Location
from csbench.runner.entries import RESERVED, Entry, assumed_in_words
from csbench.runner.estimate_files import estimate_files
from csbench.runner.identity.code import Code, Plugin, pickled, search_path
from csbench.runner.identity.fingerprint import Fingerprint
from csbench.runner.identity.solver import Solver
from csbench.runner.identity.sources import csbench_digest
from csbench.runner.plan import Plan
from csbench.runner.rows import NOT_BUILT_IN
from csbench.runner.settings import MAX_SOLVES
from csbench.text import plain_name

# What any plug-in can call without importing it.
_GIVEN_MODULE = "csbench.model.problem"

Inspector = Callable[[Code, list[dict[str, Any]]], Plugin]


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


def resolve(entries: list[Entry], plan: Plan, folder: Path, inspect: Inspector) -> list[Solver]:
    """Every solver of an experiment, with the genie added if there is no bound to score against.

    `inspect` imports a plug-in in another process.
    """
    if (solves := sum(entry.count for entry in entries) * plan.problem_count) > MAX_SOLVES:
        raise InputError(
            f"Algorithms times cells times trials may be at most {MAX_SOLVES:,}, not {solves:,}."
        )
    resolver = _Resolver(folder, inspect, plan.assumptions)
    solvers = [solver for entry in entries for solver in resolver.solvers(entry)]
    if plan.lacks_bound and not any(solver.is_genie for solver in solvers):
        solvers += resolver.solvers(Entry.of("genie"))
    labels = set()
    for solver in solvers:
        if solver.label in labels:
            raise InputError(f"Two algorithms are called {solver.label!r}. Give one a `label`.")
        labels.add(solver.label)
    return solvers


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
    assumptions: Mapping[str, str]

    def solvers(self, entry: Entry) -> Iterator[Solver]:
        if entry.estimates is not None:
            yield self._of_estimates(entry)
            return
        found = self._find(entry)
        if entry.needs not in (None, found.plugin.needs) and found.is_built_in:
            raise InputError(f"{found.name} is built in, and what it needs cannot be changed.")
        for parameters in entry.parameter_sets:
            solver = _with_parameters(found, entry, parameters)
            for assumption in entry.assumptions:
                yield self._misled(solver, entry, assumption) if assumption else solver

    def _misled(self, solver: Solver, entry: Entry, assumption: dict[str, Any]) -> Solver:
        if solver.needs == "nothing":
            raise InputError(f"{solver.label} is told nothing, so it cannot assume anything.")
        words = assumed_in_words(assumption)
        shown = (
            {key: assumption[key] for key in entry.swept_assumptions} if entry.label else assumption
        )
        return replace(
            solver,
            label=f"{solver.label} assuming {assumed_in_words(shown)}" if shown else solver.label,
            identity={**solver.identity, "what it assumes": self.assumptions[words]},
            assume=words,
            is_genie=False,  # misled, it is no reference
            definition=f"{solver.definition} assuming {words}",
        )

    def _of_estimates(self, entry: Entry) -> Solver:
        for name in [*entry.parameter_sets[0], *(["assume"] if entry.assumptions[0] else [])]:
            raise unknown("key beside estimates:", name, RESERVED[:-1])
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

    def _find(self, entry: Entry) -> _Found:
        target = entry.target
        if callable(target):
            algorithm = registry.of_function(target)
            return _of_object(algorithm.name, algorithm, entry)
        if not isinstance(target, str):
            raise InputError(f"An algorithm is a name, a table or a function, not {target!r}.")
        if location := Location.of(target, self.folder):
            source, attribute = location.source, location.attribute
            folders = (str(self.folder), str(Path.cwd()), *search_path())
            if isinstance(source, str):
                return self._of_module(
                    attribute, Code(source, attribute, search_path=folders), source, entry
                )
            # Two copies of one file differ by what lies beside them.
            place = os.path.normpath(target.rpartition(":")[0].strip())
            return self._of_module(
                attribute, Code.of_file(source, attribute, folders), place, entry
            )
        for name in (target.strip(), plain_name(target)):
            if registered := registry.registered(name):
                return _of_object(name, registered, entry)
            for point in entry_points(group=registry.ENTRY_POINT_GROUP, name=name):
                code = Code(point.module, point.attr, search_path=search_path())
                return self._of_module(name, code, point.module, entry)
        raise unknown("algorithm", target, registry.names())

    def _of_module(self, name: str, code: Code, place: str, entry: Entry) -> _Found:
        plugin = self.inspect(code, entry.parameter_sets)
        identity = {
            "its function": str(Fingerprint(place, code.attribute)),
            "csbench": csbench_digest(_GIVEN_MODULE),
        }
        return _Found(name, plugin, identity)


def _of_object(name: str, algorithm: Algorithm, entry: Entry) -> _Found:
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
    code = Code(pickled=pickled(algorithm, algorithm.name), search_path=search_path())
    code, reached = code.with_modules_of(function)
    identity = {"its function": str(reached), "csbench": csbench_digest(_GIVEN_MODULE)}
    return _Found(name, Plugin.of(code, algorithm), identity, strings=frozenset(reached.strings))


def _with_parameters(found: _Found, entry: Entry, parameters: dict[str, Any]) -> Solver:
    name, plugin = found.name, found.plugin
    # A parameter may itself be a function from one of the user's modules.
    code, reached = plugin.code.with_modules_of(sorted(parameters.items()))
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
        parameters=pickled(parameters, f"the parameters of {name}"),
        strings=found.strings | reached.strings,
        is_genie=found.is_built_in and code.attribute == "genie",
        definition=definition,
        version=plugin.version,
    )
