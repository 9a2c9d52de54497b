"""Files for solvers that run elsewhere: problems out, estimates back in.

A problem's file name includes a key of its instance. An estimate is saved under the same name, so
it can never be scored against any other instance.
"""

import hashlib
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csbench.algorithms.registry import Estimate, InvalidEstimate
from csbench.errors import InputError, non_negative, unknown
from csbench.files import SUFFIXES, NoSuchArray, read_array, write_arrays
from csbench.machine import require_memory
from csbench.model.cell import Cell
from csbench.model.checks import vector
from csbench.model.instances import Trial
from csbench.model.matrices import LazyGaussianMatrix
from csbench.output import Output, output_folder
from csbench.runner.experiment import Experiment

_FORMATS = ("npz", "mat")


def _stem(trial: Trial, cell: Cell) -> str:
    key = hashlib.sha256(repr((trial.model.key, *cell, trial.index)).encode()).hexdigest()[:10]
    return f"problem-n{cell.n}-m{cell.m}-trial{trial.index}-{key}"


def export(
    experiment: "str | os.PathLike[str] | Experiment",
    out: "str | os.PathLike[str]",
    format: str = "npz",
) -> list[Path]:
    """Write a file for each problem and one for each matrix, and return the problems' paths.

    A problem holds `y`, `noise_var`, the prior's mixture, and `matrix_file`, whose `A` has the
    problem's matrix as its first `m` rows. The true signal is left out.
    """
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    experiment = Experiment.load(experiment)
    if any(isinstance(each.model.matrix, LazyGaussianMatrix) for each in experiment.settings):
        raise InputError("The gaussian-lazy matrix has no entries to export. Use gaussian.")
    paths: list[Path] = []
    with output_folder(out) as output:
        for setting in experiment.settings:
            for cells in setting.model.by_matrix(setting.cells):
                for index in range(experiment.trial_count):
                    trial = Trial(setting.model, cells[-1], index)
                    paths += _export_trial(trial, cells, output, format)
    if notices := output.notices():
        more = f" So it was with {len(notices) - 1:,} more files." if notices[1:] else ""
        warnings.warn(notices[0] + more, stacklevel=2)
    return paths


def _export_trial(trial: Trial, cells: list[Cell], output: Output, format: str) -> Iterator[Path]:
    (n, m, _), prior, A = trial.tallest, trial.model.prior, trial.A
    if not isinstance(A, np.ndarray):
        require_memory(24 * m * n, f"A {m:,} x {n:,} matrix")
        A = np.array([A.T @ (np.arange(m) == row) for row in range(m)])

    def write(stem: str, arrays: Mapping[str, Any]) -> Path:
        return output.write_with(f"{stem}.{format}", partial(write_arrays, arrays=arrays))

    matrix_file = write(_stem(trial, trial.tallest).replace("problem", "matrix"), {"A": A})
    shared: dict[str, Any] = {"matrix_file": matrix_file.name}
    if prior is not None:
        parts = "weights", "means", "variances"
        shared |= {f"prior_{part}": getattr(prior.marginal, part) for part in parts}
    for cell in cells:
        (problem,) = trial.problems([cell])
        noise_var = np.nan if problem.noise_var is None else problem.noise_var
        arrays = {"y": problem.y, "m": cell.m, "noise_var": noise_var}
        if problem.bins is not None:
            arrays |= {"bins": problem.bins, "analog_noise_var": problem.analog_noise_var}
        yield write(_stem(trial, cell), arrays | shared)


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
    if (stem := _stem(trial, cell)) not in files:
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
