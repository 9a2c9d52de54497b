"""Writing into a folder that may also hold the user's files.

A hidden manifest has the digest of each file that csbench wrote. A file is replaced or deleted only
while it has that digest. The manifest only vouches for paths: none is ever taken from it.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePath

MANIFEST = ".csbench-manifest"


@contextmanager
def output_folder(folder: "str | os.PathLike[str]") -> Iterator["Output"]:
    """Open a folder for writing, and make it if need be.

    with output_folder("out") as output:
        output.write("tables/a.csv", text)
        output.write_with("a.npz", lambda path: np.savez(path, a=a))
    print(*output.notices())
    """
    output = Output(Path(folder).expanduser())
    output.folder.mkdir(parents=True, exist_ok=True)
    # Rewriting it mends a line that was cut off, and ensures that no link is appended to.
    output.rewrite_manifest()
    yield output
    output.rewrite_manifest()


class Output:
    """The files of one folder. Names are relative to it, as in "figures/regions.svg"."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.displaced: dict[str, Path] = {}
        """Where each file went whose name was taken."""
        self._digests: dict[str, set[str]] = {}
        self._settled: dict[str, set[str]] = {}  # of the paths written or deleted this time

    def write(self, name: str, contents: str | bytes) -> Path:
        """Write a file atomically, beside `name` if that is taken, and return its path."""
        encoded = contents.encode(errors="replace") if isinstance(contents, str) else contents
        return self.write_with(name, lambda path: path.write_bytes(encoded))

    def write_with(self, name: str, writer: Callable[[Path], object]) -> Path:
        """Like `write`. `writer` gets a temporary path with the same ending."""
        wanted = self._place(name)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        with _temporary(wanted) as partial:
            writer(partial)
            digest = _digest(partial)
            path = next(each for each in _names_for(wanted) if self._can_take(each, digest))
            # Recorded first, so that after an interrupt both the old and the new file are known.
            self._record(path, digest)
            partial.replace(path)
        self._settled[self.name_of(path)] = {digest}
        self._remove_copies(wanted, keep=path)
        if path != self.folder / name:
            self.displaced[name] = path
        return path

    def remove(self, name: str) -> None:
        """Delete what csbench wrote under or beside `name`, unless it has been changed since."""
        self._remove_copies(self._place(name))

    def remove_earlier(self, subfolder: str) -> None:
        """Delete what csbench wrote in a subfolder before this time, unless it has been changed."""
        for path in list(self._place(f"{subfolder}/any").parent.glob("*")):
            name = self.name_of(path)
            is_earlier = name in self._digests and name not in self._settled
            if is_earlier and _has_digest(path, self._digests[name]):
                path.unlink(missing_ok=True)
                self._settled[name] = set()

    def adopt(self, name: str) -> None:
        """Count a file as csbench's own, as it now is."""
        path = self._place(name)
        if path == self.folder / name and _is_plain_file(path):
            self._record(path, _digest(path))

    def has_written(self, name: str) -> bool:
        """Whether csbench wrote a file of this name, whatever has become of it."""
        return name in self._digests

    def name_of(self, path: Path) -> str:
        """A path as a link from the folder."""
        return path.relative_to(self.folder).as_posix()

    def notices(self) -> list[str]:
        """A sentence for each file whose name was taken."""
        return [
            f"Wrote {path}, since {name} is taken by something that may be yours."
            for name, path in self.displaced.items()
        ]

    def rewrite_manifest(self) -> None:
        """Drop the digests of files that have been replaced. Another process's lines are kept."""
        manifest = self.folder / MANIFEST
        known = _read_manifest(manifest) | self._settled
        self._digests = {name: digests for name, digests in known.items() if digests}
        lines = [_line(name, digest) for name in sorted(known) for digest in sorted(known[name])]
        with _temporary(manifest) as partial:
            partial.write_bytes(b"".join(lines))
            partial.replace(manifest)

    def _record(self, path: Path, digest: str) -> None:
        name = self.name_of(path)
        with (self.folder / MANIFEST).open("ab") as manifest:
            manifest.write(_line(name, digest))
        self._digests.setdefault(name, set()).add(digest)

    def _place(self, name: str) -> Path:
        """The path for a name, going round any subfolder that is really a link or a file."""
        relative = PurePath(name)
        if relative.anchor or ".." in relative.parts:
            raise ValueError(f"{name} is not inside the folder.")
        parent = self.folder
        for part in relative.parts[:-1]:
            parent = next(filter(_can_be_folder, _names_for(parent / part)))
        return parent / relative.name

    def _can_take(self, path: Path, digest: str) -> bool:
        # Nothing is lost by replacing a file with the same bytes.
        own = self._digests.get(self.name_of(path), set())
        return not os.path.lexists(path) or _has_digest(path, own | {digest})

    def _remove_copies(self, wanted: Path, keep: Path | None = None) -> None:
        for path in _names_for(wanted):
            name = self.name_of(path)
            is_known = name in self._digests
            if not is_known and not os.path.lexists(path) and path != wanted:
                return
            if is_known and path != keep and _has_digest(path, self._digests[name]):
                path.unlink(missing_ok=True)
                self._settled[name] = set()


def _names_for(path: Path) -> Iterator[Path]:
    """index.html, index.csbench.html, index.csbench-2.html, and so on."""
    yield path
    yield path.with_stem(f"{path.stem}.csbench")
    for number in count(2):
        yield path.with_stem(f"{path.stem}.csbench-{number}")


@contextmanager
def _temporary(beside: Path) -> Iterator[Path]:
    path = beside.with_name(f".csbench-{uuid.uuid4().hex}{beside.suffix}")
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _is_plain_file(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _can_be_folder(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    # Unlike is_symlink, this also sees a junction on Windows.
    return (
        path.is_dir() and path.resolve().parent == path.parent.resolve() and not path.is_symlink()
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_digest(path: Path, digests: set[str]) -> bool:
    try:
        return _is_plain_file(path) and _digest(path) in digests
    except OSError:  # what cannot be read cannot be shown to be ours
        return False


def _line(name: str, digest: str) -> bytes:
    return json.dumps([name, digest]).encode() + b"\n"


def _read_manifest(path: Path) -> dict[str, set[str]]:
    """A line that makes no sense is passed over, which can only make csbench keep more."""
    digests: dict[str, set[str]] = {}
    lines = path.read_bytes().splitlines() if path.is_file() else []
    for line in lines:
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case [str(name), str(digest)]:
                    digests.setdefault(name, set()).add(digest)
    return digests
