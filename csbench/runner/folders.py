"""Keeping the results of different experiment files apart."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from csbench.errors import InputError
from csbench.runner.experiment_files import BUILT_IN_FOLDER, built_in_experiments, find_file
from csbench.runner.rows import Header
from csbench.runner.store import Start, Store

_BUILT_IN = "built-in:"


def origin(source: str, folder: Path) -> str:
    """An experiment's file from its folder of results, so that the two can move together."""
    file = find_file(source)
    if file.parent == BUILT_IN_FOLDER:
        return _BUILT_IN + file.stem
    if file.resolve().drive != folder.resolve().drive:
        return file.resolve().as_posix()
    return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()


def _other_file(starts: Sequence[Start], folder: Path, source: str) -> Path | None:
    """The file whose results a folder shows, if it still exists and is not `source`."""
    if not starts or not (header := starts[-1].header).source:
        return None
    name = header.origin.removeprefix(_BUILT_IN) if header.origin else header.source
    if header.origin and not header.origin.startswith(_BUILT_IN):
        file = folder.resolve() / header.origin
    else:  # before format 3 there is only the name as it was typed
        file = built_in_experiments().get(name, Path(name))
    return file if file.is_file() and not file.samefile(find_file(source)) else None


def default_folder(source: str) -> Path:
    """`runs/NAME`, or a longer name where that holds another file's results."""

    def candidates() -> Iterator[Path]:
        file = find_file(source).resolve()
        yield Path("runs", file.stem)
        yield Path("runs", f"{file.parent.name}-{file.stem}")
        yield from (Path("runs", f"{file.parent.name}-{file.stem}-{k}") for k in count(2))

    return next(
        folder
        for folder in candidates()
        if _other_file(Store(folder).starts(), folder, source) is None
    )


def require_nothing_hidden(header: Header, starts: Sequence[Start], folder: Path) -> None:
    """A folder shows its last start, so another file may take it over only by extending it."""
    if not header.source or (file := _other_file(starts, folder, header.source)) is None:
        return
    last = starts[-1].header
    if not (_cells(last) <= _cells(header) and _labels(last) <= _labels(header)):
        raise InputError(
            f"{folder} holds the results of {os.path.normpath(file)}, which this experiment would "
            "hide. Give it a folder of its own."
        )


def _cells(header: Header) -> set[tuple]:
    return {(each.instances, *cell) for each in header.settings for cell in each.cells}


def _labels(header: Header) -> set[str]:
    return {entrant.label for entrant in header.algorithms}
