"""Users' code, as a snapshot that any worker can load.

A worker imports from the snapshot and not from disk. So a file that is edited during a run cannot
leak into its results, and a worker on another machine needs no copy of it.
"""

import importlib
import importlib.util
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import cloudpickle

from csbench.algorithms import registry
from csbench.algorithms.registry import Algorithm
from csbench.errors import InputError
from csbench.model.locations import attribute_of
from csbench.runner.identity.fingerprint import Fingerprint
from csbench.runner.identity.module_values import ModuleValue, module_values
from csbench.runner.identity.sources import SourceFile, is_local, local_sources


class _SnapshotImporter(SourceLoader):
    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self.sources = sources
        self.contents = {source.path: source.contents for source in sources.values()}

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        source = self.sources.get(name)
        if source is None or (source.contents and not source.path.endswith(".py")):
            return None  # a compiled extension is loaded from its file
        folders = None if source.package_path is None else list(source.package_path)
        return importlib.util.spec_from_file_location(
            name, source.path, loader=self, submodule_search_locations=folders
        )

    def get_filename(self, name: Any = None) -> str:
        return self.sources[name].path

    def get_data(self, path: str) -> bytes:
        return self.contents[path] if path in self.contents else Path(path).read_bytes()


@dataclass(frozen=True)
class Code:
    """How to get an algorithm or an experiment's parts: a module's attribute, or a pickle."""

    module: str = ""
    attribute: str = ""
    pickled: bytes = b""
    search_path: tuple[str, ...] = ()
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    values: tuple[ModuleValue, ...] = ()

    @classmethod
    def of_file(cls, path: Path, attribute: str, search_path: tuple[str, ...]) -> "Code":
        # A file such as random.py must not stand in for a module that others rely on.
        taken = path.stem in sys.stdlib_module_names or not path.stem.isidentifier()
        name = f"plugin_{path.stem.replace('.', '_')}" if taken else path.stem
        sources = {name: SourceFile(str(path), path.read_bytes())}
        return cls(name, attribute, search_path=(str(path.parent), *search_path), sources=sources)

    @contextmanager
    def imports(self) -> Iterator[None]:
        """Within this, the snapshot's modules are the ones by those names, and only within it."""
        importer: Any = _SnapshotImporter(self.sources)
        outer_path = sys.path[:]
        hidden = {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}
        sys.meta_path.insert(0, importer)
        sys.path[:] = dict.fromkeys([*self.search_path, *outer_path])
        try:
            yield
        finally:
            sys.path[:] = outer_path
            sys.meta_path.remove(importer)
            for name in self.sources:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)

    def unpickle(self, pickled: bytes) -> Any:
        """A value that may refer to the snapshot's modules. Call this within `imports`."""
        return pickle.loads(pickled)

    def with_modules_of(self, value: Any) -> tuple["Code", Fingerprint]:
        """With the user's modules that a value refers to, as they are in this process."""
        reached = Fingerprint(value)
        values = module_values(reached, local_sources(reached.modules))
        sources = {**local_sources(sorted(reached.modules)), **self.sources}
        return replace(self, sources=sources, values=(*self.values, *values)), reached

    def load(self) -> Any:
        """The algorithm, or what was pickled. Call this, and what it gives, within `imports`."""
        for value in self.values:
            value.apply()
        if self.pickled:
            return self.unpickle(self.pickled)
        module = importlib.import_module(self.module)
        function = attribute_of(module, self.attribute, self.module)
        return registry.of_function(function, self.attribute)


@dataclass(frozen=True)
class Plugin:
    """An algorithm's code, and what it declares."""

    code: Code
    needs: str
    batched: bool
    version: str | None  # of the package that it requires

    @classmethod
    def of(cls, code: Code, algorithm: Algorithm) -> "Plugin":
        return cls(code, algorithm.needs, algorithm.batched, algorithm.required_version)


def inspect_plugin(code: Code, parameter_sets: list[dict[str, Any]]) -> Plugin:
    """Import a plug-in, check its parameters and take its snapshot. This runs its code."""
    before = set(sys.modules)
    with code.imports():
        algorithm = code.load()
        for parameters in parameter_sets:
            algorithm.check_parameters(parameters)
        sources = local_sources([code.module, *imported_since(before)])
        return Plugin.of(replace(code, search_path=tuple(sys.path), sources=sources), algorithm)


def imported_since(before: set[str]) -> list[str]:
    """The user's modules. That catches what reading a source cannot, such as importlib calls."""
    files = {name: vars(sys.modules[name]).get("__file__") for name in set(sys.modules) - before}
    return [
        name
        for name, file in files.items()
        if isinstance(file, str) and is_local(file) and name.partition(".")[0] != "csbench"
    ]


@contextmanager
def leaving_no_modules() -> Iterator[None]:
    """The user's files that are imported within this are imported afresh the next time."""
    before, outer_path = set(sys.modules), sys.path[:]
    try:
        yield
    finally:
        sys.path[:] = outer_path
        for name in imported_since(before):
            del sys.modules[name]


def search_path() -> tuple[str, ...]:
    """In full, since a worker has another working folder."""
    return tuple(str(Path(folder).absolute()) for folder in sys.path)


def pickled(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot send {what} to a worker process: {error}.") from None
