"""The present state of what a plug-in read. Rows are reused while every state is as recorded."""

import base64
import csv
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from csbench.runner.identity.sources import csbench_digest, is_local
from csbench.runner.rows import Input, InputKind, without_outputs

ABSENT = "absent"
# These describe a login or a batch job, and libraries read them in passing.
SESSION_VARIABLE = re.compile(
    r"_|(OLD)?PWD|SHLVL|SHELL|HOME|HOSTNAME|USER(NAME)?|LOGNAME|PATH|TE?MP(DIR)?|DISPLAY|COLUMNS"
    r"|LINES|LANG(UAGE)?|(COLOR)?TERM.*|TMUX.*|(LC|SSH|XDG|DBUS|SLURM|PBS|LSB|SGE|PYTEST|DASK)_.*"
)
_UNRECORDED = (InputKind.WRITTEN, InputKind.UNKNOWABLE)


def portable(path: Path | str) -> str:
    """A path without the name of the user."""
    home, text = str(Path.home()) + os.sep, str(path)
    return "~" + os.sep + text.removeprefix(home) if text.startswith(home) else text


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _file_hash(path: Path) -> str:
    """As an installer writes it in a package's RECORD."""
    with path.open("rb") as file:
        hashed = hashlib.file_digest(file, "sha256").digest()
    return "sha256=" + base64.urlsafe_b64encode(hashed).decode().rstrip("=")


class Surroundings:
    """The files, packages and environment of one run. Relative paths start from `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[tuple[Path, int, int], str] = {}
        self._packages: dict[str, str] = {}
        self._records: dict[Path, dict[str, tuple[str, float]]] = {}
        importlib.invalidate_caches()

    def state(self, kind: InputKind, name: str, search_path: Iterable[str]) -> str:
        if kind in _UNRECORDED:
            return ""
        if kind == InputKind.PACKAGE:
            return self._package(name, list(search_path))
        states: dict[InputKind, Callable[[str], str]] = {
            InputKind.FILE: self._file,
            InputKind.NAMED: self._file,
            InputKind.FOLDER: self._listing,
            InputKind.VARIABLE: _variable,
            InputKind.ENVIRONMENT: _environment,
            InputKind.CSBENCH: csbench_digest,
        }
        return states[kind](name)

    def what_changed(
        self, inputs: set[Input], search_path: Iterable[str], then: str, now: str
    ) -> str | None:
        """In words, the first input that is not as recorded.

        The plug-in's home was `then` and is `now`. Once it has moved or been copied, it may read
        the old files or those beside it, so neither may differ.
        """
        for each in without_outputs(inputs):
            if each.kind == InputKind.UNKNOWABLE:
                return each.name
            names = {each.name}
            if each.kind.is_path and then != now and Path(each.name).expanduser().is_absolute():
                names.add(_moved(each.name, then, now))
            states = {self.state(each.kind, name, search_path) for name in names}
            if (states - {ABSENT} or states) != {each.state}:
                return _in_words(each, states == {ABSENT})
        return None

    def _file(self, name: str) -> str:
        path = self._folder / Path(name).expanduser()
        try:
            if path.is_dir():
                return _digest(os.readlink(path)) if path.is_symlink() else "folder"
            status = path.stat()
            version = path, status.st_mtime_ns, status.st_size
            if version not in self._files:
                self._files[version] = _digest(_file_hash(path)) if path.is_file() else "special"
        except OSError:
            return ABSENT
        return self._files[version]

    def _listing(self, name: str) -> str:
        try:
            entries = [path.name for path in (self._folder / Path(name).expanduser()).iterdir()]
        except OSError:
            return ABSENT
        return _digest(sorted(entry for entry in entries if not entry.startswith((".", "__pyc"))))

    def _package(self, name: str, search_path: list[str]) -> str:
        spec = PathFinder.find_spec(name, search_path)
        if spec is None and name not in sys.modules:
            spec = importlib.util.find_spec(name)  # an editable install has a finder of its own
        if spec is None:
            return ABSENT
        places = list(spec.submodule_search_locations or [spec.origin or ""])
        if is_local(spec.origin or places[0]):
            return _digest(portable(places[0]))  # its files are inputs in their own right
        for place in places:
            if place not in self._packages:
                self._packages[place] = _digest(sorted(self._installed_files(Path(place))))
        return _digest([self._packages[place] for place in places])

    def _installed_files(self, place: Path) -> Iterator[tuple[str, str]]:
        """Hashes by name. The installer's own serve for the files that nobody has touched since."""
        site = place.parent
        if site not in self._records:
            self._records[site] = {}
            for record in site.glob("*.dist-info/RECORD"):
                written = record.stat().st_mtime
                lines = csv.reader(record.read_text(encoding="utf-8").splitlines())
                self._records[site] |= {line[0]: (line[1], written) for line in lines if line[1:]}
        for path in place.rglob("*") if place.is_dir() else [place]:
            if "__pycache__" not in path.parts and path.is_file():
                name = path.relative_to(site).as_posix()
                recorded, written = self._records[site].get(name, ("", 0.0))
                is_untouched = recorded and path.stat().st_mtime <= written
                yield name, recorded if is_untouched else _file_hash(path)


def _variable(name: str) -> str:
    return _digest((name, os.environ[name])) if name in os.environ else ABSENT


def _environment(_: str) -> str:
    lasting = (item for item in os.environ.items() if not SESSION_VARIABLE.fullmatch(item[0]))
    return _digest(sorted(lasting))


def _moved(name: str, then: str, now: str) -> str:
    way = os.path.relpath(Path(name).expanduser(), Path(then).expanduser())
    return os.path.normpath(Path(now).expanduser() / way)


def _in_words(changed: Input, is_gone: bool) -> str:
    subjects = {
        InputKind.FOLDER: f"the folder {changed.name}",
        InputKind.VARIABLE: f"the environment variable {changed.name}",
        InputKind.ENVIRONMENT: "the environment",
        InputKind.PACKAGE: f"the package {changed.name}",
        InputKind.CSBENCH: "csbench",
    }
    verb = "is gone" if is_gone else "is new" if changed.state == ABSENT else "has changed"
    return f"{subjects.get(changed.kind, changed.name)} {verb}"
