"""Finding the source code that an algorithm depends on, so that an edit to it is noticed."""

import ast
import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

PACKAGE_FOLDER = Path(__file__).parents[2]

# Upgrading these changes results by rounding at most, so it reruns nothing.
FOUNDATIONS = frozenset({"numpy", "scipy", "numba", "llvmlite", "pandas", "threadpoolctl"})
# These parts of csbench check input, word messages and manage resources. No answer depends on them.
_WITHOUT_EFFECT = frozenset(
    {
        "csbench",
        "csbench.algorithms.blas_threads",
        "csbench.algorithms.registry",
        "csbench.errors",
        "csbench.finite",
        "csbench.kernels.cache",
        "csbench.kernels.jit",
        "csbench.kernels.threads",
        "csbench.machine",
        "csbench.model.checks",
    }
)
_REMARKS = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


@dataclass(frozen=True)
class SourceFile:
    """A module as it was when a run began. A namespace package has no contents."""

    path: str
    contents: bytes
    package_path: tuple[str, ...] | None = None


@cache
def library_folders() -> tuple[str, ...]:
    """Where Python and its installed packages are, each with a separator at its end."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    spellings = {spelt for folder in folders for spelt in (folder, os.path.realpath(folder))}
    return tuple(folder + os.sep for folder in spellings)


def is_local(path: str) -> bool:
    """Whether a file is the user's own, rather than part of Python or an installed package."""
    if os.path.realpath(path).startswith(library_folders()):
        return False
    return not any(_was_installed_in(folder, Path(path)) for folder in Path(path).parents)


def _was_installed_in(folder: Path, file: Path) -> bool:
    """As after `pip install --target`, or under a cluster's environment modules."""
    return str(folder) in sys.path and file.relative_to(folder).as_posix() in _installed_in(folder)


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


@lru_cache(maxsize=256)
def syntax_tree(contents: bytes) -> ast.Module:
    try:
        return ast.parse(contents)
    except (SyntaxError, ValueError):  # if it is ever imported, the solve will say so
        return ast.Module([], [])


@lru_cache(maxsize=1024)
def _imports(contents: bytes, package: str) -> list[str]:
    """Every name that may be a module which this source imports, inside functions too."""
    names = []
    for node in ast.walk(syntax_tree(contents)):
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


def local_sources(modules: Iterable[str]) -> dict[str, SourceFile]:
    """The user's own files that `modules` are, or import, by the modules' names."""
    return _follow_imports(modules, of_csbench=False)


def _follow_imports(modules: Iterable[str], of_csbench: bool) -> dict[str, SourceFile]:
    found, pending, seen = {}, list(modules), set(_WITHOUT_EFFECT)
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        if (top == "csbench") != of_csbench or top in FOUNDATIONS or (spec := _find(name)) is None:
            continue
        folders = spec.submodule_search_locations
        path = spec.origin if spec.has_location else next(iter(folders or []), None)
        if path is None or not (of_csbench or is_local(path)):
            continue
        contents = Path(path).read_bytes() if Path(path).is_file() else b""
        found[name] = SourceFile(path, contents, None if folders is None else tuple(folders))
        pending += _with_parents(name)
        if path.endswith(".py"):
            package = name if folders is not None else name.rpartition(".")[0]
            pending += [part for m in _imports(contents, package) for part in _with_parents(m)]
    return found


@cache
def csbench_digest(*modules: str) -> str:
    """A name for what these modules of csbench compute, with those that they import."""
    sources = _follow_imports(modules, of_csbench=True)
    meanings = sorted(_meaning_of(source.contents) for source in sources.values())
    return hashlib.sha256("".join(meanings).encode()).hexdigest()[:16]


@cache
def _meaning_of(contents: bytes) -> str:
    """A digest of a source without its comments, docstrings, annotations and layout."""
    return hashlib.sha256(repr(_without_remarks(syntax_tree(contents))).encode()).hexdigest()


def _without_remarks(node: object) -> object:
    if isinstance(node, list):
        return [_without_remarks(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = (getattr(node, name, None) for name in node._fields if name not in _REMARKS)
    return [type(node).__name__, *map(_without_remarks, fields)]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def csbench_version() -> str:
    """A name for this copy's source code, which changes more often than its version number."""
    files = sorted(PACKAGE_FOLDER.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
