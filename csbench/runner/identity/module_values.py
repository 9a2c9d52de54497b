"""Values that a caller has set on its own modules, as in `solver.STEP = 0.5`.

A function from a module travels by its name, and a worker imports that module afresh. So the values
that the function can reach travel beside it, and replace the worker's where they differ.
"""

import importlib
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from csbench.errors import InputError
from csbench.runner.identity.fingerprint import Fingerprint, importable_from
from csbench.runner.identity.sources import SourceFile

_MISSING = object()


@dataclass(frozen=True)
class ModuleValue:
    """`path` is the attributes that lead from the module to the value."""

    module: str
    path: tuple[str, ...]
    fingerprint: str
    pickled: bytes
    file_is_newer: bool

    def apply(self) -> None:
        owner = reduce(getattr, self.path[:-1], importlib.import_module(self.module))
        look_up: Any = inspect.getattr_static if isinstance(owner, type) else getattr
        own = look_up(owner, self.path[-1], _MISSING)
        if own is not _MISSING and str(Fingerprint(own)) == self.fingerprint:
            return
        if self.file_is_newer:
            raise InputError(
                f"{self.module} was edited after it was imported, and the file and this process "
                f"disagree on {'.'.join(self.path)}. Reload the module, with importlib.reload."
            )
        setattr(owner, self.path[-1], pickle.loads(self.pickled))


def module_values(reached: Fingerprint, sources: Mapping[str, SourceFile]) -> list[ModuleValue]:
    """The values in the user's loaded modules that `reached` uses, directly or through others."""
    modules = [sys.modules[name] for name in sorted(sources) if name in sys.modules]
    found: list[ModuleValue] = []
    visited: set[tuple[str, str]] = set()
    while pending := [
        (module, name)
        for module in modules
        for name in sorted((reached.names | reached.strings) & vars(module).keys())
        if (module.__name__, name) not in visited and not name.startswith("__")
    ]:
        for module, name in pending:
            visited.add((module.__name__, name))
            for path, value in _settable(module, name, reached):
                try:
                    pickled = cloudpickle.dumps(value)
                except Exception:  # such as a library's handle: the worker's own import makes it
                    continue
                reached.add(value)
                is_newer = _was_edited_after_import(module)
                found.append(
                    ModuleValue(module.__name__, path, str(Fingerprint(value)), pickled, is_newer)
                )
    return found


def _settable(
    module: ModuleType, name: str, reached: Fingerprint
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A global itself, or the settings of a function or a class that the module defines."""
    value = vars(module)[name]
    if importable_from(value) != module.__name__ or value.__qualname__ != name:
        yield (name,), value
        return
    is_class = isinstance(value, type)
    if is_class:
        reached.add(value.__bases__)
    else:
        _note_names(value, reached)
    if isinstance(value, FunctionType):
        yield (name, "__defaults__"), value.__defaults__
        yield (name, "__kwdefaults__"), value.__kwdefaults__
    elif not is_class:  # the attributes of a compiled or cached function are not settings
        return
    for attribute, item in list(vars(value).items()):
        if _is_patched_method(item, value):
            yield (name, attribute), item
        elif hasattr(item, "__get__"):
            _note_names(item, reached)
        elif not attribute.startswith(("__", "_abc_")):
            yield (name, attribute), item


def _is_patched_method(item: Any, owner: Any) -> bool:
    is_method = isinstance(item, FunctionType | staticmethod | classmethod)
    return is_method and not getattr(item, "__qualname__", "").startswith(f"{owner.__qualname__}.")


def _note_names(function: Any, reached: Fingerprint) -> None:
    inner = inspect.unwrap(getattr(function, "fget", function))
    for each in (function, inner):
        if isinstance(each, FunctionType):
            reached.add(each.__code__)


def _was_edited_after_import(module: ModuleType) -> bool:
    """Importing leaves the time and the size of the source in the compiled file."""
    try:
        status = Path(module.__file__ or "").stat()
        header = Path(importlib.util.cache_from_source(module.__file__ or "")).read_bytes()[:16]
    except OSError:
        return False
    flags, time, size = (int.from_bytes(header[at : at + 4], "little") for at in (4, 8, 12))
    return not flags and (time, size) != (int(status.st_mtime) % 2**32, status.st_size)
