"""Matrices of independent entries."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from csbench.errors import real_number
from csbench.kernels.arrays import Array
from csbench.linear.protected import protected_array
from csbench.model.cell import Cell
from csbench.model.matrices.base import PROBED_CELL, Ensemble
from csbench.model.priors.base import Prior
from csbench.model.registry import register_part
from csbench.model.signals.base import Signal

_ENTRIES_AT_ONCE = 2**16


class IidMatrix(Ensemble, ABC):
    """Independent entries of mean 0 and variance 1/N, which have the Gaussian matrix's bound.

    Built-in ones draw in float32, so that an algorithm's float32 copy is the same matrix.
    """

    bound_status = "proven"
    is_iid = True
    depends_on = ("n",)

    @abstractmethod
    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """The next rows. One must not depend on how many follow it."""

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Array:
        def fill(A: Array) -> None:
            rows = 1 + _ENTRIES_AT_ONCE // cell.n
            for start in range(0, cell.m, rows):
                part = A[start : start + rows]
                part[:] = self.entries(part.shape, rng)

        return protected_array((cell.m, cell.n), fill)

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.draw(PROBED_CELL, None, rng).tobytes()


@register_part("gaussian")
@dataclass(frozen=True)
class GaussianMatrix(IidMatrix):
    """Independent normal entries of variance 1/N."""

    is_rotation_invariant = True

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.float32(1 / np.sqrt(shape[1])) * rng.standard_normal(shape, np.float32)


@register_part("rademacher")
@dataclass(frozen=True)
class RademacherMatrix(IidMatrix):
    """Independent entries of 1/sqrt(N) or its negative."""

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.copysign(np.float32(1 / np.sqrt(shape[1])), rng.random(shape, np.float32) - 0.5)


@register_part("shifted")
@dataclass(frozen=True)
class ShiftedMatrix(IidMatrix):
    """Independent normal entries of variance 1/N about a `mean` that is not zero."""

    is_iid = False
    mean: float = 0.1

    def __post_init__(self) -> None:
        mean = real_number("mean", self.mean, "from -100 to 100", lambda mean: abs(mean) <= 100)
        self._set(mean=mean)

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return GaussianMatrix().entries(shape, rng) + np.float32(self.mean)

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 18 * cell.m * cell.n  # GAMP works on a centred copy

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        moments = signal.moments(cell)
        return moments.power + self.mean**2 * moments.squared_sum

    @property
    def keeps_power(self) -> bool:
        return self.mean == 0
