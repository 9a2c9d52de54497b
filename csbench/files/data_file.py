"""An experiment's reference to a file, and its array as matrices or as vectors."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from csbench.errors import InputError, unknown
from csbench.files.arrays import read_array
from csbench.files.variables import Shape
from csbench.kernels.arrays import Array


@dataclass(frozen=True)
class DataFile:
    """Where an experiment's array is. `layout` says whether its vectors are rows or columns."""

    file: Path
    key: str | None = None
    layout: str | None = None

    def __post_init__(self) -> None:
        if self.layout not in (None, "rows", "columns"):
            raise unknown("layout", self.layout, ["rows", "columns"])

    def __str__(self) -> str:
        return str(self.file)

    def matrices(self) -> Array:
        """A stack of one or more matrices. MATLAB stacks along the last axis, NumPy the first."""
        array = read_array(self.file, self.key, _is_matrix)
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(
                f"{self.file} should hold a matrix, not an array of shape {array.shape}."
            )
        if array.ndim == 3 and self.file.suffix.lower() == ".mat":
            return np.moveaxis(array, 2, 0)
        return array.reshape(-1, *array.shape[-2:])

    def vectors(self, length: int | None) -> Array:
        """A stack of one or more vectors, of `length` entries if that is known."""
        array = np.atleast_2d(read_array(self.file, self.key, partial(_is_vectors, length)))
        what = f"{self.file} holds an array of shape {array.shape}"
        if array.ndim > 2 or not array.size:
            raise InputError(f"{what}, not vectors.")
        ways = {"rows": array, "columns": array.T}
        fitting = [
            stack
            for layout, stack in ways.items()
            if self.layout in (None, layout) and length in (None, stack.shape[1])
        ]
        if not fitting:
            raise InputError(f"{what}, but its {self.layout or 'vectors'} need {length} entries.")
        if len(fitting) > 1 and 1 not in array.shape:
            raise InputError(f'{what}. Say which are its vectors: layout = "rows" or "columns".')
        return min(fitting, key=len)


def _is_matrix(shape: Shape) -> bool:
    return len(shape) in (2, 3) and min(shape) > 0 and sum(side > 1 for side in shape) > 1


def _is_vectors(length: int | None, shape: Shape) -> bool:
    return len(shape) in (1, 2) and min(shape) > 0 and max(shape) > 1 and length in (None, *shape)
