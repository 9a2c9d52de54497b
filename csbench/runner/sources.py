"""Finding the source code that an algorithm depends on, so that an edit to it is noticed."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# Upgrading these changes results by rounding at most, so it reruns nothing.
_FOUNDATIONS = {"numpy", "scipy", "numba", "llvmlite", "pandas"}


@dataclass(frozen=True)
class SourceFile:
    """A module as it was when a run began. A namespace package has no contents."""

    path: str
    contents: bytes
    package_path: tuple[str, ...] | None = None


@dataclass
class Dependencies:
    """Local modules by name, and the names of the installed top-level packages that they import."""

    local: dict[str, SourceFile] = field(default_factory=dict)
    installed: set[str] = field(default_factory=set)
    uses_csbench: bool = False

    def installed_files(self) -> list[str]:
        """The installers' own lists of file hashes, which change even if a version does not."""
        names = sorted(self.installed - _FOUNDATIONS)
        providers = metadata.packages_distributions() if names else {}
        found = [
            metadata.distribution(d) for name in names for d in sorted(providers.get(name, []))
        ]
        return [
            f"{file}={file.hash.value}"
            for distribution in found
            for file in distribution.files or []
            if file.hash and ".." not in file.parts and not file.parts[0].endswith(".dist-info")
        ]


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return [
        Path(f).resolve() for f in (*folders, *site.getsitepackages(), site.getusersitepackages())
    ]


def is_local(path: str) -> bool:
    """Whether a file is the user's own, rather than part of Python or an installed package."""
    if any(Path(path).resolve().is_relative_to(folder) for folder in _library_folders()):
        return False
    return not any(_was_installed_in(folder, Path(path)) for folder in Path(path).parents)


def _was_installed_in(folder: Path, file: Path) -> bool:
    """As after `pip install --target`, or under a cluster's environment modules."""
    return str(folder) in sys.path and str(file.relative_to(folder)) in _installed_in(folder)


@cache
def _installed_in(folder: Path) -> set[str]:
    records = folder.glob("*.dist-info/RECORD")
    return {
        line.partition(",")[0] for record in records for line in record.read_text().splitlines()
    }


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without running it or the packages that hold it."""
    if getattr(sys.modules.get(name), "__spec__", None):
        return sys.modules[name].__spec__
    parent, _, _ = name.rpartition(".")
    if not parent:
        return None if name in sys.modules else importlib.util.find_spec(name)
    holder = _find(parent)
    if holder is None or holder.submodule_search_locations is None:
        return None
    # By its last name alone, since a nested namespace package would look its parent up.
    return PathFinder.find_spec(name.rpartition(".")[2], list(holder.submodule_search_locations))


@lru_cache(maxsize=1024)
def _imports(contents: bytes, package: str) -> list[str]:
    """Every name that may be a module which this source imports, inside functions too."""
    try:
        tree = ast.parse(contents)
    except (SyntaxError, ValueError):  # if it is ever imported, the solve will say so
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [base, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return [name for name in names if name and not name.startswith(".")]


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def dependencies(modules: Iterable[str], of_csbench: bool = False) -> Dependencies:
    """Follow imports from `modules`, through the user's own files or else through csbench's."""
    found, pending, seen = Dependencies(), list(modules), set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        found.uses_csbench |= top == "csbench"
        if (top == "csbench") != of_csbench or (spec := _find(name)) is None:
            continue
        folders = spec.submodule_search_locations
        path = spec.origin if spec.has_location else next(iter(folders or []), None)
        if path is None or not (of_csbench or (is_local(path) and top not in _FOUNDATIONS)):
            found.installed |= {top} - sys.stdlib_module_names
            continue
        contents = Path(path).read_bytes() if Path(path).is_file() else b""
        found.local[name] = SourceFile(path, contents, None if folders is None else tuple(folders))
        pending += _with_parents(name)
        if path.endswith(".py"):
            package = name if folders is not None else name.rpartition(".")[0]
            pending += [part for m in _imports(contents, package) for part in _with_parents(m)]
    return found


def csbench_version() -> str:
    """A name for this copy's source code, which changes more often than its version number."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
