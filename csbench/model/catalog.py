"""From what an experiment says of a part (a name, a table, a file, an object) to the part."""

import inspect
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError, unknown
from csbench.files import IMAGE_SUFFIXES, Data, DataFile, DataInMemory, digest
from csbench.linear.maps import is_sparse
from csbench.model import registry, tables
from csbench.model.channels.base import Channel
from csbench.model.locations import Location
from csbench.model.matrices.base import Matrix
from csbench.model.matrices.given import GivenMatrices, GivenOperator
from csbench.model.metrics.base import Metric
from csbench.model.part import Part
from csbench.model.priors.base import Prior
from csbench.model.signals.base import Signal
from csbench.model.signals.given import GivenSignals
from csbench.model.signals.image import Image
from csbench.text import plain_name

BASES: dict[str, type[Part]] = {
    base.kind: base for base in (Prior, Signal, Matrix, Channel, Metric)
}
_MOST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Reference:
    """One item of an experiment's key. Making it runs none of the user's code."""

    kind: str
    name: str
    target: Any
    """A class, a function, a part, data, an operator, or the `Location` of one of those."""
    table: Mapping[str, Any] = field(default_factory=dict)
    """Its parameters, which may be swept."""

    @classmethod
    def of(cls, kind: str, item: Any, folder: Path) -> "Reference":
        if not isinstance(item, Mapping):
            item = {"file" if _is_data_file(item) else "name": item}
        table = tables.spelt_as(["name", "file", "key", "layout"], item)
        if "name" in table:
            name, target = _found(kind, table.pop("name"), table, folder)
            if target is Image and "file" in table:
                table["file"] = folder / Path(str(table["file"])).expanduser()
            return cls(kind, name, target, table)
        if "file" not in table:
            raise InputError(f"The {kind} needs a name. Choose from: {', '.join(names(kind))}.")
        typed = str(table.pop("file"))
        path = folder / Path(typed).expanduser()
        if kind == "signal" and path.suffix.lower() in IMAGE_SUFFIXES:
            return cls(kind, typed, Image, table | {"file": path})
        name = typed + (f":{table['key']}" if "key" in table else "")
        return cls(
            kind, name, DataFile(path, table.pop("key", None), table.pop("layout", None)), table
        )

    @property
    def is_built_in(self) -> bool:
        """Whether it is free of users' code."""
        values = (each for k, v in self.table.items() for each in tables.values_of(k, v))
        is_ours = registry.is_built_in(self.target) and not isinstance(self.target, Location)
        return (is_ours or is_sparse(self.target)) and not any(map(callable, values))

    @property
    def identity(self) -> object:
        """Equal for references to one thing, or to instances of one class."""
        if isinstance(self.target, Part):
            return type(self.target)
        return (
            self.target if isinstance(self.target, Location | DataFile | type) else id(self.target)
        )

    def load(self) -> Any:
        return self.target.load() if isinstance(self.target, Location) else self.target

    def points(self, own_keys: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """Its parameters, and any of the caller's `own_keys`, at each point of its sweep."""
        target, table = self.load(), tables.spelt_as(own_keys, self.table)
        if _takes_parameters(target):
            known = tables.parameters_of(target)
            table = tables.spelt_as(known, table)
            for name in table.keys() & known.keys():
                value = table[name]
                is_flat = isinstance(value, list) and not any(np.ndim(each) for each in value)
                if is_flat and tables.takes_a_sequence(known[name]):
                    table[name] = [value]
        return tables.points(table, _MOST_POINTS, self.name)

    def build(self, parameters: Mapping[str, Any], length: int | None = None) -> Any:
        """`length` is N, by which a file's vectors are told to be its rows or its columns."""
        target, base, what = self.load(), BASES[self.kind], f"the {self.name} {self.kind}"
        if isinstance(target, type):
            part = target(**tables.arguments_for(target, what, parameters))
        elif _takes_parameters(target):
            leading = base.leading_arguments
            part = base.of_function(target, tables.arguments_for(target, what, parameters, leading))
        else:
            for key in parameters:
                raise unknown(f"key in {what}:", key, ["file", "key", "layout"])
            part = _given(self.kind, target, length)
        if not isinstance(part, base):
            raise InputError(f"{self.name} is not a {self.kind}. Subclass cs.{base.__name__}.")
        return part


def _is_data_file(item: Any) -> bool:
    if isinstance(item, str):
        return "." in item and ":" not in Path(item).name and Path(item).suffix not in ("", ".py")
    return isinstance(item, os.PathLike)


def _is_operator(target: Any) -> bool:
    return is_sparse(target) or (hasattr(target, "matvec") and not isinstance(target, type))


def _takes_parameters(target: Any) -> bool:
    return callable(target) and not (isinstance(target, Part) or _is_operator(target))


def _found(kind: str, given: Any, table: dict[str, Any], folder: Path) -> tuple[str, Any]:
    """A name for what was given, and its target."""
    if isinstance(given, np.ndarray):
        return "array", DataInMemory(given, table.pop("layout", None))
    if _is_operator(given):
        return "sparse matrix" if is_sparse(given) else "operator", given
    if isinstance(given, Part) or (isinstance(given, type) and issubclass(given, Part)):
        return given.name, given
    if callable(given):
        return getattr(given, "__name__", type(given).__name__).strip("<>"), given
    if isinstance(given, list):
        raise InputError(f"A list holds several {registry.PLURALS[kind]}. Give data as an array.")
    if location := Location.of(str(given), folder):
        return location.attribute, location
    name = plain_name(given)
    if name in registry.registered(kind):
        return name, registry.registered(kind)[name]
    if point := shipped(kind).get(name):
        return name, Location(point.module, point.attr)
    if name in registry.built_in(kind):
        return name, registry.built_in(kind)[name]
    raise unknown(kind, given, names(kind))


def _given(kind: str, target: Any, length: int | None) -> Any:
    if isinstance(target, np.ndarray):
        target = DataInMemory(target)
    if kind == "matrix" and _is_operator(target):
        return GivenOperator.of(target)
    if kind == "matrix" and isinstance(target, Data):
        return GivenMatrices.of(target)
    if kind == "signal" and isinstance(target, Data):
        return GivenSignals.of(target, length)
    return target


def shipped(kind: str) -> dict[str, EntryPoint]:
    """Those that installed packages declare. None of their code is loaded."""
    return _shipped(tuple(sys.path)).get(f"csbench.{registry.PLURALS[kind]}", {})


@lru_cache(maxsize=1)
def _shipped(_search_path: tuple[str, ...]) -> dict[str, dict[str, EntryPoint]]:
    points = entry_points()
    return {
        group: {plain_name(point.name): point for point in points.select(group=group)}
        for group in points.groups
        if group.startswith("csbench.")
    }


def names(kind: str) -> list[str]:
    return sorted({*registry.built_in(kind), *registry.registered(kind), *shipped(kind)})


def build(kind: str, item: Any) -> Any:
    """The one part that an item describes."""
    if isinstance(item, BASES[kind]):
        return item
    reference = Reference.of(kind, item, Path.cwd())
    return reference.build(reference.table)


def describe(part: Part) -> dict[str, Any]:
    """Its name and parameters as plain data."""
    parameters = plain(part.parameters)
    return {"name": part.name, **parameters} if part.name else parameters


def plain(value: Any) -> Any:
    """As JSON can hold it. What is not a number or a word gets a short name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return f"array-{digest(value)[:6]}"
    if isinstance(value, Part):
        return tables.in_words(describe(value))
    return value.__name__ if inspect.isroutine(value) else type(value).__name__
