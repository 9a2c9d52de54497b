"""Noticing what a plug-in reads, from inside its own process.

Python's audit events report the files that it opens and the programs that it starts. Compiled code
opens files unseen, so a file also counts once the plug-in so much as names it.
"""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from multiprocessing.process import BaseProcess
from pathlib import PurePath
from typing import Any

import psutil

from csbench.runner.identity.callers import Caller, Callers
from csbench.runner.identity.code import Code
from csbench.runner.identity.disk_state import DiskState
from csbench.runner.identity.hooks import Hooks, import_from_sources
from csbench.runner.identity.inputs import SESSION_VARIABLE, portable
from csbench.runner.identity.mentions import mentioned_files
from csbench.runner.identity.sources import FOUNDATIONS, library_folders
from csbench.runner.rows import InputKind

_STARTS_A_PROGRAM = (
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile"),
    *("os.fork", "os.forkpty"),
)
_SCRIPTS = (".py", ".sh", ".m", ".jl", ".r")
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_LONGEST_PATH = 1024


class Watch:
    """Calls `report(kind, name)` once for each thing that the plug-in reads while `active`.

    Any of its `strings` may name a file. What lies under `scratch` is csbench's.
    """

    def __init__(
        self,
        code: Code,
        strings: Collection[str],
        disk: DiskState,
        scratch: str,
        report: Callable[[InputKind, str], None],
    ) -> None:
        self.has_children = self._has_new_libraries = False
        self._code, self._disk, self._report = code, disk, report
        self._callers, self._start_folder = Callers(code), os.getcwd()
        self._unwatched = (*library_folders(), *_SYSTEM_FOLDERS, scratch)
        self._snapshot = {each.path: each.contents for each in code.sources.values()}
        self._reported: set[tuple[InputKind, str]] = set()
        self._mentioned: set[str] = set()
        self._read_back: set[str] = set()  # files that it wrote and then read, in this call
        self._hooks, self._call_started = Hooks(), 0.0
        self._mapped_at_start = _mapped_files()
        for path in mentioned_files(code, strings, self._start_folder):
            self._name(path)
        self._install()

    @contextmanager
    def active(self) -> Iterator[None]:
        self._hooks.is_active, self._call_started = True, time.time()
        try:
            yield
        finally:
            self._hooks.is_active = False
            if self._has_new_libraries:
                self._name_linked_libraries()
            # One that is still there, such as weights trained on first use, is read next time.
            while self._read_back:
                if os.path.isfile(self._whole(name := self._read_back.pop())):
                    self._note(InputKind.FILE, name)
            if self._disk.kept_in is not None:
                path = portable(self._disk.kept_in)
                self._note(InputKind.UNKNOWABLE, f"it reads {path}, which changed as it ran")

    def _name_linked_libraries(self) -> None:
        """The system's loader finds a library, and those that it links to, unseen."""
        self._has_new_libraries = False
        for path in _mapped_files() - self._mapped_at_start:
            if os.path.isfile(path) and self._watched(path):
                self._name(path)
                self._note(InputKind.ENVIRONMENT, "")  # which steers the loader, and C can read

    @property
    def keeps_state_on_disk(self) -> bool:
        return self._disk.kept_in is not None

    def objection(self, signal_recurs: bool) -> str | None:
        """Why the last solve cannot count, if it cannot."""
        if self.has_children:  # they import from the disk, and not from the snapshot
            for path, contents in self._snapshot.items():
                with suppress(OSError), open(path, "rb") as file:
                    if file.read() != contents:
                        return f"{path} was edited during the run. Run it again."
        return self._disk.objection(signal_recurs)

    def _install(self) -> None:
        hooks, environment = self._hooks, type(os.environ)
        hooks.on_audit_events(
            {
                "open": self._on_open,
                "import": self._on_extension,
                "ctypes.dlopen": self._on_library,
                "sqlite3.connect": self._on_lookup,
                "os.listdir": self._on_listing,
                "os.scandir": self._on_listing,
                "os.mkdir": lambda path, *_: self._wrote(path, is_whole=True),
                "os.rename": lambda _, path, *__: self._wrote(path, is_whole=True),
                "socket.connect": self._on_connection,
                **dict.fromkeys(_STARTS_A_PROGRAM, self._on_program),
            }
        )
        hooks.on_import(self._on_import)
        # These raise no audit event.
        hooks.before(os, "stat", self._on_lookup)
        hooks.before(os, "readlink", self._on_lookup)
        hooks.after(os, "fspath", self._on_mention)
        hooks.after(os.path, "join", self._on_mention)
        hooks.after(PurePath, "__str__", self._on_mention)
        hooks.before(BaseProcess, "start", self._on_program)
        hooks.before(environment, "__getitem__", self._on_variable)
        hooks.before(environment, "__iter__", self._on_environment)
        import_from_sources(self._callers.is_library, self._snapshot)

    def _note(self, kind: InputKind, name: str) -> None:
        if (kind, name) not in self._reported:
            self._reported.add((kind, name))
            self._report(kind, name.encode(errors="replace").decode())

    def _watched(self, path: Any) -> str | None:
        """How a path is recorded: as the plug-in gave it if that is relative, and else in full."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        given = os.fsdecode(path)
        if not 0 < len(given) < _LONGEST_PATH or "\0" in given:
            return None
        whole = os.path.abspath(given)
        if whole.startswith(self._unwatched) or whole in self._snapshot:
            return None
        is_relative = not os.path.isabs(given) and os.getcwd() == self._start_folder
        return os.path.normpath(given) if is_relative else portable(whole)

    def _whole(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._start_folder, os.path.expanduser(name)))

    def _on_open(self, path: Any, _: Any, flags: int) -> None:
        is_replaced = flags & (os.O_TRUNC | os.O_EXCL)
        if not (is_replaced or flags & os.O_WRONLY):
            caller = self._callers.current()
            if caller == Caller.PLUGIN:
                self._read(path)
            elif caller == Caller.LIBRARY_IMPORT:
                self._name(path)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._wrote(path, bool(is_replaced))

    def _read(self, path: Any) -> None:
        if (name := self._watched(path)) is None or os.path.isdir(whole := self._whole(name)):
            return
        if not self._disk.is_own(whole):
            self._disk.read(whole, self._call_started if self.has_children else None)
        if self._disk.is_own(whole):
            self._read_back.add(name)
        else:
            self._note(InputKind.FILE, name)

    def _wrote(self, path: Any, is_whole: bool) -> None:
        if (name := self._watched(path)) is None:
            return
        self._disk.wrote(whole := self._whole(name), is_whole)
        for spelling in (name, portable(whole), os.path.relpath(whole, self._start_folder)):
            self._mentioned.add(spelling)
            if (InputKind.NAMED, spelling) in self._reported:
                self._note(InputKind.WRITTEN, spelling)

    def _name(self, path: Any) -> None:
        if (name := self._watched(path)) is not None and name not in self._mentioned:
            self._mentioned.add(name)
            self._disk.named(self._whole(name))
            self._note(InputKind.NAMED, name)

    def _on_lookup(self, path: Any, *_: Any) -> None:
        """Whether a file exists can decide as much as what is in it."""
        if self._callers.current() == Caller.PLUGIN:
            self._name(path)

    def _on_mention(self, path: Any) -> None:
        name = self._watched(path)
        if name is not None and name not in self._mentioned and os.path.isfile(path):
            self._on_lookup(path)

    def _on_listing(self, path: Any) -> None:
        name = self._watched("." if path is None else path)
        if name is None or self._disk.is_own(self._whole(name)):
            return
        if self._callers.current(importing_counts=False) == Caller.PLUGIN:
            self._disk.listed(self._whole(name))
            self._note(InputKind.FOLDER, name)

    def _on_import(self, name: str) -> None:
        if name.startswith("csbench."):
            self._note(InputKind.CSBENCH, name)
        if "." in name or name in sys.stdlib_module_names or name in FOUNDATIONS:
            return
        if name in self._code.sources:
            return
        caller = self._callers.current()
        # A library looks for many optional packages, and those that it does not find do not count.
        if caller == Caller.PLUGIN or (
            caller == Caller.LIBRARY_IMPORT and PathFinder.find_spec(name)
        ):
            self._note(InputKind.PACKAGE, name)

    def _on_extension(self, _: str, path: str | None, *__: Any) -> None:
        if path is not None and not self._callers.is_library(path):
            self._on_library(path)

    def _on_library(self, path: Any) -> None:
        if path is not None and self._callers.current() == Caller.PLUGIN:
            self._read(path)
            self._has_new_libraries = True

    def _on_program(self, *arguments: Any) -> None:
        if self._callers.current() != Caller.PLUGIN:
            return
        for word in _words(arguments[:2]):
            # Any other file on its command line may as well be where the answer goes.
            is_program = word.lower().endswith(_SCRIPTS) or os.access(word, os.X_OK)
            if is_program and os.path.isfile(word):
                self._read(word)
        self.has_children = True
        self._note(InputKind.UNKNOWABLE, "it starts other processes, whose inputs cannot be seen")

    def _on_connection(self, *_: Any) -> None:
        if self._callers.current() == Caller.PLUGIN:
            self._note(InputKind.UNKNOWABLE, "it talks to a server, whose state cannot be seen")

    def _on_variable(self, _: Any, name: Any) -> None:
        if not isinstance(name, str | bytes):
            return
        name = os.fsdecode(name)
        if (InputKind.VARIABLE, name) in self._reported or self._callers.is_copying_environment():
            return
        if self._callers.current() == Caller.UNRELATED:
            return
        if not SESSION_VARIABLE.fullmatch(name) or self._callers.is_directly_plugin():
            self._note(InputKind.VARIABLE, name)

    def _on_environment(self, *_: Any) -> None:
        if self._callers.current() == Caller.PLUGIN:
            self._note(InputKind.ENVIRONMENT, "")


def _mapped_files() -> set[str]:
    process = psutil.Process()
    if not hasattr(process, "memory_maps"):  # macOS does not tell
        return set()
    return {region.path for region in process.memory_maps()}


def _words(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _words(value)
        elif isinstance(value, str | bytes | os.PathLike):
            yield from {os.fsdecode(value), *os.fsdecode(value).split()}
