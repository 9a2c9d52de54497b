"""What iterative algorithms need of a matrix: a fast sweep, and an exact residual and gradient."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.kernels.sweep import BACKWARD, FORWARD

BOTH = FORWARD | BACKWARD


class Measured(NamedTuple):
    """All that products need of a problem."""

    A: Any
    y: Array


class Sweeper(ABC):
    """Residuals and back-projections for a batch. Problem k has the first `rows[k]` rows."""

    @abstractmethod
    def sweep(
        self, x: Array, z: Array, live: Array, out: Array, allowance: Array, halves: int = BOTH
    ) -> None:
        """For each live problem, add `y - A x` to z (FORWARD), and write `A^T z` to `out`.

        `live` is in order of decreasing rows. `allowance[k, strip]` is the variance that rounding
        may add to each measurement.
        """


class Products(ABC):
    """A batch's matrix. Problem k has `heights[height[k]]` rows."""

    energy: Array
    """The squared norm of each column, with a row for each height."""
    mean_energy: Array
    """For each height, `|A^T 1|^2 / M`: about a row's energy, unless the entries have a mean."""

    def __init__(self, problems: Sequence[Measured]) -> None:
        rows = [problem.y.size for problem in problems]
        heights, order = sorted(set(rows)), sorted(range(len(rows)), key=lambda k: -rows[k])
        self.rows, self.heights, self.tallest_first = map(np.array, (rows, heights, order))
        self.height = self.heights.searchsorted(self.rows)
        self.matrices = [problem.A for problem in problems]
        self.A = self.matrices[order[0]]
        self.n = self.A.shape[1]
        self.y = np.zeros((len(problems), heights[-1]))
        for k, problem in enumerate(problems):
            self.y[k, : rows[k]] = problem.y
        self._measure()
        self.row_energy = (self.energy.sum(axis=1) / self.heights)[self.height].tolist()
        """For each problem, the mean squared norm of a row."""
        chance = 1.5 + 10 / math.sqrt(self.n)
        self.has_mean = [
            self.mean_energy[height] > chance * energy
            for height, energy in zip(self.height, self.row_energy, strict=True)
        ]
        """For each problem, whether its rows have far more in common than chance would give."""

    @abstractmethod
    def _measure(self) -> None:
        """Set `energy` and `mean_energy`."""

    def strips(self) -> tuple[Array, Array, Sweeper]:
        """The matrix as strips of rows, in the form that `kernels.gamp` takes.

        That is their places, the energy of their columns, and a sweeper that keeps their
        back-projections apart.
        """
        return np.array([[0, self.y.shape[1], 0, 0, self.n]]), self.energy, self.sweeper()

    def largest_part(self) -> tuple[Any, Array]:
        """The strip that speaks for the matrix, and the energy of its columns."""
        return self.A, self.energy[-1]

    @abstractmethod
    def sweeper(self) -> Sweeper:
        """A sweeper for all the problems."""

    @abstractmethod
    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        """A sweeper for some columns of problem k's matrix, with y = 0 and z near `scale`."""

    @abstractmethod
    def residual_and_gradient(self, k: int, x: Array) -> tuple[Array, Array]:
        """`r = y - A x` and `A^T r` for problem k, in full precision."""

    def shares_a_pass(self, count: int) -> bool:
        """Whether `in_one_pass` is quicker for that many problems than taking them in turn."""
        return False

    def in_one_pass(self, problems: Sequence[int], x: Array) -> list[tuple[Array, Array]]:
        """`residual_and_gradient` of several problems, whose x are in rows."""
        return [self.residual_and_gradient(k, own) for k, own in zip(problems, x, strict=True)]

    def columns(self, k: int, columns: Array) -> Array:
        """Some of problem k's columns, in order, as float64. Each costs an operator a product."""
        A = self.matrices[k]
        if isinstance(A, np.ndarray):
            entries = A if columns.size == self.n else A.take(columns, axis=1)
            return entries.astype(float, copy=False)
        entries = np.empty((A.shape[0], columns.size))
        for place, column in enumerate(columns.tolist()):
            unit = np.zeros(self.n)
            unit[column] = 1
            entries[:, place] = A @ unit
        return entries


def back_project(A: Any, z: Array) -> Array:
    try:
        return np.asarray(A.rmatvec(z) if hasattr(A, "rmatvec") else z @ A, float)
    except NotImplementedError:
        raise InputError("The operator A has no rmatvec: its transpose is needed too.") from None


class PlainSweeper(Sweeper):
    """Two products per problem, at the matrix's own precision, on all columns or on some."""

    def __init__(self, matrices: Sequence[Any], y: Array, columns: Array | None = None) -> None:
        self.matrices, self.y, self.columns = matrices, y, columns

    def sweep(
        self, x: Array, z: Array, live: Array, out: Array, allowance: Array, halves: int = BOTH
    ) -> None:
        for k in live.tolist():
            A = self.matrices[k]
            m, whole = A.shape[0], x[k]
            if self.columns is not None:
                whole = np.zeros(A.shape[1])
                whole[self.columns] = x[k]
            if halves & FORWARD:
                z[k, :m] += self.y[k, :m] - A @ whole
            if halves & BACKWARD:
                back = back_project(A, z[k, :m])
                out[k] = back if self.columns is None else back[self.columns]
