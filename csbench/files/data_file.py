"""An array that an experiment is given, in a file or in memory, as matrices or as vectors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from csbench.errors import InputError, unknown
from csbench.files.arrays import read_array
from csbench.files.variables import Fits, Shape
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.text import plain_name

_LAYOUTS = ("rows", "columns")


class Data(ABC):
    layout: str | None
    """Whether its vectors are "rows" or "columns", if its shape does not tell."""

    def __post_init__(self) -> None:
        if self.layout is not None:
            if plain_name(self.layout) not in _LAYOUTS:
                raise unknown("layout", self.layout, _LAYOUTS)
            object.__setattr__(self, "layout", plain_name(self.layout))

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def _read(self, fits: Fits) -> Array:
        """A stack of matrices has them along its first axis."""

    def matrices(self) -> Array:
        """A stack of one or more matrices."""
        array = self._read(_is_matrix)
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(f"{self} should hold a matrix, not an array of shape {array.shape}.")
        return array.reshape(-1, *array.shape[-2:])

    def vectors(self, length: int | None) -> Array:
        """A stack of one or more vectors, of `length` entries if that is known."""
        array = np.atleast_2d(self._read(partial(_is_vectors, length)))
        what = f"{self} holds an array of shape {array.shape}"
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


@dataclass(frozen=True)
class DataFile(Data):
    file: Path
    key: str | None = None
    layout: str | None = None

    def __str__(self) -> str:
        return str(self.file)

    @property
    def name(self) -> str:
        return self.file.name

    def _read(self, fits: Fits) -> Array:
        array = read_array(self.file, self.key, fits)
        is_matlabs_stack = array.ndim == 3 and self.file.suffix.lower() == ".mat"
        return np.moveaxis(array, 2, 0) if is_matlabs_stack else array


@dataclass(frozen=True, eq=False)
class DataInMemory(Data):
    array: Array
    layout: str | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return "the given array"

    def _read(self, fits: Fits) -> Array:
        return finite_array("The given array", self.array)


def _is_matrix(shape: Shape) -> bool:
    return len(shape) in (2, 3) and min(shape) > 0 and sum(side > 1 for side in shape) > 1


def _is_vectors(length: int | None, shape: Shape) -> bool:
    return len(shape) in (1, 2) and min(shape) > 0 and max(shape) > 1 and length in (None, *shape)
