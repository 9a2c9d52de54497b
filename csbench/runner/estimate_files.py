"""Estimates that a solver saved elsewhere.

A problem's file name includes a key of its instance. An estimate is saved under the same name, so
it can never be scored against any other instance.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from csbench.errors import InputError, non_negative
from csbench.files import SUFFIXES, NoSuchArray, read_array
from csbench.model.cell import Cell
from csbench.model.checks import vector
from csbench.model.estimate import Estimate, InvalidEstimate
from csbench.model.trial import Trial


def stem_of(trial: Trial, cell: Cell) -> str:
    key = hashlib.sha256(repr((trial.model.key, *cell, trial.index)).encode()).hexdigest()[:10]
    return f"problem-n{cell.n}-m{cell.m}-trial{trial.index}-{key}"


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def estimate_files(folder: Path) -> dict[str, tuple[Path, str]]:
    """The estimates in a folder, each with a digest of its contents, by the name of its problem."""
    found: dict[str, tuple[Path, str]] = {}
    for path in sorted(folder.glob("problem-*")):
        name = Path(path.name.removesuffix(".gz"))
        if name.suffix.lower() in SUFFIXES:
            if name.stem in found:
                raise InputError(f"{path} and {found[name.stem][0].name} are for one problem.")
            found[name.stem] = path, _digest(path)
    if not found:
        raise InputError(
            f"{folder} holds no estimates. Name each as its exported problem is named."
        )
    return found


def read_estimate(
    files: Mapping[str, tuple[Path, str]], trial: Trial, cell: Cell
) -> tuple[Estimate, float | None]:
    """A problem's estimate, and the seconds that its file reports, if it does."""
    if (stem := stem_of(trial, cell)) not in files:
        raise InvalidEstimate(f"There is no estimate named {stem}.")
    path, digest = files[stem]
    try:
        if _digest(path) != digest:
            raise InputError(f"{path} has changed since this run began.")
        x = vector(path.name, read_array(path, "x"), cell.n, f"n is {cell.n}")
        seconds = None
        if path.suffix.lower() in (".npz", ".mat"):
            with suppress(NoSuchArray):
                reported = read_array(path, "seconds")
                seconds = non_negative("seconds", reported.squeeze().tolist())
    except InputError as error:
        raise InvalidEstimate(*error.args) from None
    return Estimate(x), seconds
