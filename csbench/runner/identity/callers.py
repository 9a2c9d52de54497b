"""On whose behalf something is being done in a plug-in's process, going by the call stack."""

import os
import sys
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from types import FrameType

from csbench.runner.identity.code import Code
from csbench.runner.identity.sources import FOUNDATIONS, PACKAGE_FOLDER, is_local

# What these do is their own business: compiling, looking up versions and showing source lines.
_HOUSEKEEPING = (
    *("csbench", "numba", "llvmlite", "threadpoolctl", "importlib.metadata", "importlib_metadata"),
    *("linecache", "ctypes.util", "platform", "tempfile", "sysconfig"),
    "joblib.externals.loky.backend.context",  # which counts cores with a program
)
_WATCHING = ("csbench.runner.identity.watching", "csbench.runner.identity.hooks", __name__)
_LOADING = ("csbench.runner.identity.code", "csbench.runner.identity.module_values")
_ENVIRONMENT = ("os", "collections.abc", "_collections_abc")


class Caller(Enum):
    PLUGIN = auto()
    """Its own code, or a library's function that it called."""
    LIBRARY_IMPORT = auto()
    UNRELATED = auto()


class Callers:
    def __init__(self, code: Code) -> None:
        self._own_package = code.module.partition(".")[0]  # it may be an installed one
        self._is_library: dict[str, bool] = {}

    def is_library(self, path: str) -> bool:
        if path not in self._is_library:
            is_ours = path.startswith(("<frozen", f"{PACKAGE_FOLDER}{os.sep}"))
            self._is_library[path] = is_ours or (Path(path).is_absolute() and not is_local(path))
        return self._is_library[path]

    def current(self, importing_counts: bool = True) -> Caller:
        """Without `importing_counts`, the import system's own search is unrelated."""
        for depth, (frame, module) in enumerate(_stack()):
            if self._is_plugin(frame, module) or module.startswith("csbench.files"):
                return Caller.PLUGIN
            if module in _LOADING:
                return Caller.PLUGIN
            if depth == 0 and not importing_counts and "importlib" in module:
                return Caller.UNRELATED
            if any(f"{module}.".startswith(f"{name}.") for name in _HOUSEKEEPING):
                return Caller.UNRELATED
            if frame.f_code.co_name == "<module>":
                top = module.partition(".")[0]
                is_trusted = top in FOUNDATIONS or top in sys.stdlib_module_names
                return Caller.UNRELATED if is_trusted else Caller.LIBRARY_IMPORT
        return Caller.PLUGIN  # a thread that it started

    def is_directly_plugin(self) -> bool:
        """Whether the plug-in's own code is asking for an environment variable."""
        for frame, module in _stack():
            if module not in _ENVIRONMENT:
                return self._is_plugin(frame, module)
        return False

    def is_copying_environment(self) -> bool:
        frame, module = next(_stack())
        return module in _ENVIRONMENT and frame.f_code.co_name in ("copy", "__iter__")

    def _is_plugin(self, frame: FrameType, module: str) -> bool:
        path = frame.f_code.co_filename
        if module.partition(".")[0] == self._own_package != "csbench":
            return True
        # Code that a library generates has no file of its own, but runs under the library's name.
        file = frame.f_globals.get("__file__") if path.startswith("<") else path
        return not self.is_library(path) and not self.is_library(str(file))


def _stack() -> Iterator[tuple[FrameType, str]]:
    """Frames and their modules' names from the innermost out, without the watch's own."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if (module := str(frame.f_globals.get("__name__"))) not in _WATCHING:
            yield frame, module
        frame = frame.f_back
