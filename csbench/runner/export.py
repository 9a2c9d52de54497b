"""Writing an experiment's problems, for solvers that run elsewhere."""

import os
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import unknown
from csbench.files import write_arrays
from csbench.linear.maps import written_out
from csbench.model.cell import Cell
from csbench.model.trial import Trial
from csbench.output import Output, output_folder
from csbench.runner.estimate_files import stem_of
from csbench.runner.experiment import Experiment

_FORMATS = ("npz", "mat")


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
    paths: list[Path] = []
    with output_folder(Path(out).expanduser().absolute()) as output, experiment.among_its_files():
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
    A = written_out(trial.drawn.A)

    def write(stem: str, arrays: Mapping[str, Any]) -> Path:
        return output.write_with(f"{stem}.{format}", partial(write_arrays, arrays=arrays))

    matrix_file = write(stem_of(trial, trial.tallest).replace("problem", "matrix"), {"A": A})
    for cell in cells:
        (problem,) = trial.problems([cell])
        noise_var = np.nan if problem.noise_var is None else problem.noise_var
        arrays = {
            "y": problem.y,
            "m": cell.m,
            "noise_var": noise_var,
            "matrix_file": matrix_file.name,
        }
        if problem.prior is not None:
            arrays |= {f"prior_{key}": each for key, each in problem.prior.exported.items()}
        if problem.likelihood is not None:
            arrays |= problem.likelihood.exported
        yield write(stem_of(trial, cell), arrays)
