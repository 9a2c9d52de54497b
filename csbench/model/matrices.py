"""Random matrix ensembles. Rows have unit norm on average, as with entries of variance 1/N."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from csbench.errors import InputError, positive, real_number, whole_number
from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.moments import Moments
from csbench.model.priors import Prior
from csbench.model.protected import protected_array

_ENTRIES_AT_ONCE = 2**16
_PROBE = Cell(16, 2, 0.0)


class Ensemble(ABC):
    """A distribution of matrices. Subclasses are frozen dataclasses of their parameters."""

    name: ClassVar[str]
    standing: ClassVar[str] = "absent"
    """Of its bound, such as "proven" or "conjectured"."""
    borrows_bound: ClassVar[bool] = False
    """Whether it is scored against the i.i.d. matrix's MMSE, which it can beat in some cells."""
    is_iid: ClassVar[bool] = False
    """Whether its entries are independent, alike and of mean zero."""
    depends_on: ClassVar[tuple[str, ...]] = ("n",)
    """Cells that agree in these share a matrix, of which a lower rate takes the first rows."""
    most_rate: ClassVar[float] = math.inf

    @abstractmethod
    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        """A read-only float64 array, or an `Operator`."""

    def check_rate(self, rate: float) -> None:
        if rate > self.most_rate:
            raise InputError(
                f"With the {self.name} matrix, rate is at most {self.most_rate:g}, not {rate:g}."
            )

    def check(self, cell: Cell, prior: Prior | None) -> None:  # noqa: B027 - most take any cell
        """Refuse a cell that cannot be drawn."""

    def bytes(self, cell: Cell, prior: Prior | None) -> float:
        """The memory that drawing and holding it takes, with the built-ins' packed copy."""
        return 10 * cell.m * cell.n

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Moments) -> float:
        """The mean square of an entry of `A x`."""
        return signal.power

    @property
    def keeps_power(self) -> bool:
        """Whether `A x` has the power of a prior's x, whatever N is."""
        return True

    def eigenvalues(self, rate: Array) -> tuple[Array, Array] | None:
        """Quadrature nodes and weights, along a last axis, for the non-zero eigenvalues of `A^T A`.

        None means that the bound is the Gaussian matrix's.
        """
        return None

    def probe(self, rng: np.random.Generator) -> Array:
        """A few numbers that change if drawing does, and are the same on every CPU."""
        return np.round(self.draw(_PROBE, None, rng) @ np.arange(_PROBE.n), 3) + 0.0


class IidEnsemble(Ensemble):
    """Entries are drawn in float32, so that an algorithm's float32 copy is the same matrix."""

    standing: ClassVar[str] = "proven"
    is_iid: ClassVar[bool] = True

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

    def probe(self, rng: np.random.Generator) -> Array:
        return self.draw(_PROBE, None, rng)


@dataclass(frozen=True)
class GaussianMatrix(IidEnsemble):
    """Independent normal entries of variance 1/N."""

    name: ClassVar[str] = "gaussian"

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.float32(1 / np.sqrt(shape[1])) * rng.standard_normal(shape, np.float32)


@dataclass(frozen=True)
class RademacherMatrix(IidEnsemble):
    """Independent entries of 1/sqrt(N) or its negative."""

    name: ClassVar[str] = "rademacher"

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return np.copysign(np.float32(1 / np.sqrt(shape[1])), rng.random(shape, np.float32) - 0.5)


@dataclass(frozen=True)
class ShiftedMatrix(IidEnsemble):
    """Independent normal entries of variance 1/N about a `mean` that is not zero."""

    name: ClassVar[str] = "shifted"
    is_iid: ClassVar[bool] = False
    mean: float = 0.1

    def __post_init__(self) -> None:
        mean = real_number("mean", self.mean, "from -100 to 100", lambda mean: abs(mean) <= 100)
        self.__dict__["mean"] = mean

    def entries(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return GaussianMatrix().entries(shape, rng) + np.float32(self.mean)

    def bytes(self, cell: Cell, prior: Prior | None) -> float:
        return 18 * cell.m * cell.n  # GAMP works on a centred copy

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Moments) -> float:
        return signal.power + self.mean**2 * signal.squared_sum

    @property
    def keeps_power(self) -> bool:
        return self.mean == 0


@dataclass(frozen=True)
class LazyGaussianMatrix(Ensemble):
    """The Gaussian matrix, never stored: it is drawn along the vectors that it multiplies."""

    name: ClassVar[str] = "gaussian-lazy"
    standing: ClassVar[str] = "proven"
    is_iid: ClassVar[bool] = True
    depends_on: ClassVar[tuple[str, ...]] = Cell._fields
    max_products: int = 2000
    memory_gb: float = 4.0

    def __post_init__(self) -> None:
        self.__dict__.update(
            max_products=whole_number("max_products", self.max_products, most=20_000),
            memory_gb=positive("memory_gb", self.memory_gb),
        )

    def start(self, cell: Cell, rng: np.random.Generator) -> Any:
        """A `LazyMatrix`, of which nothing is drawn yet."""
        from csbench.model.lazy import LazyMatrix

        return LazyMatrix(cell.m, cell.n, rng, self.max_products, self.memory_gb)

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        return self.start(cell, rng).operator

    def bytes(self, cell: Cell, prior: Prior | None) -> float:
        directions = min(self.max_products, 2 * min(cell.m, cell.n))
        return min(1e9 * self.memory_gb, 6 * directions * (cell.m + cell.n))


class RotationallyInvariant(Ensemble):
    """Singular values that fall geometrically, by a factor of `condition` in all."""

    standing: ClassVar[str] = "conjectured"
    depends_on: ClassVar[tuple[str, ...]] = ("n", "m")
    condition: Any = 1.0

    @cached_property
    def _law(self) -> tuple[Array, Array]:
        width = 2 * math.log(self.condition)
        nodes, weights = np.polynomial.legendre.leggauss(math.ceil(6 + 2 * width) if width else 1)
        values = np.exp(width * nodes / 2)
        return values / (values @ weights / 2), weights / 2

    def eigenvalues(self, rate: Array) -> tuple[Array, Array]:
        return np.maximum(rate, 1)[..., None] * self._law[0], self._law[1]

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        rank = min(cell.m, cell.n)
        A = _orthonormal_rows(rank, cell.n, rng)
        if self.condition > 1 or cell.m > rank:
            singular = np.geomspace(self.condition, 1, rank)
            singular *= math.sqrt(cell.m / np.square(singular).sum())
            A = (_orthonormal_rows(rank, cell.m, rng).T * singular) @ A
        return protected_array(A.shape, lambda copy: np.copyto(copy, A))

    def bytes(self, cell: Cell, prior: Prior | None) -> float:
        return 32 * cell.m * cell.n


def _orthonormal_rows(count: int, length: int, rng: np.random.Generator) -> Array:
    """Uniformly distributed: Gram-Schmidt on Gaussian rows."""
    from scipy.linalg import qr

    columns = rng.standard_normal((count, length)).T
    basis, triangle = qr(columns, mode="economic", overwrite_a=True, check_finite=False)
    basis *= np.sign(triangle.diagonal())
    return basis.T


@dataclass(frozen=True)
class RowOrthogonalMatrix(RotationallyInvariant):
    """Orthonormal rows, uniformly at random. Above rate 1, its columns are orthogonal."""

    name: ClassVar[str] = "row-orthogonal"


@dataclass(frozen=True)
class IllConditionedMatrix(RotationallyInvariant):
    """Random singular vectors, and singular values that fall geometrically by `condition`."""

    name: ClassVar[str] = "ill-conditioned"
    condition: float = 100.0

    def __post_init__(self) -> None:
        self.__dict__["condition"] = real_number(
            "condition", self.condition, "from 1 to 1e12", lambda ratio: 1 <= ratio <= 1e12
        )


@dataclass(frozen=True)
class DctMatrix(RotationallyInvariant):
    """Random rows of the DCT, with random signs on the columns: a fast operator."""

    name: ClassVar[str] = "dct"
    most_rate: ClassVar[float] = 1

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        from csbench.model.operators import subsampled_dct

        signs = rng.choice([-1.0, 1.0], cell.n)
        return subsampled_dct(rng.permutation(cell.n)[: cell.m], signs)

    def bytes(self, cell: Cell, prior: Prior | None) -> float:
        return 40 * cell.n
