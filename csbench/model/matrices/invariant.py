"""Rotationally invariant matrices, and the DCT, which behaves as one."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from csbench.errors import real_number
from csbench.kernels.arrays import Array
from csbench.linear.protected import protected_copy
from csbench.model.cell import Cell
from csbench.model.matrices.base import Ensemble
from csbench.model.priors.base import Prior
from csbench.model.registry import register_part


class RotationallyInvariant(Ensemble):
    """Singular values that fall geometrically, by a factor of `condition` in all."""

    bound_status = "conjectured"
    is_rotation_invariant = True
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
        return protected_copy(A)

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 32 * cell.m * cell.n


def _orthonormal_rows(count: int, length: int, rng: np.random.Generator) -> Array:
    """Uniformly distributed: Gram-Schmidt on Gaussian rows."""
    from scipy.linalg import qr

    columns = rng.standard_normal((count, length)).T
    basis, triangle = qr(columns, mode="economic", overwrite_a=True, check_finite=False)
    basis *= np.sign(triangle.diagonal())
    return basis.T


@register_part("row-orthogonal")
@dataclass(frozen=True)
class RowOrthogonalMatrix(RotationallyInvariant):
    """Orthonormal rows, uniformly at random. Above rate 1, its columns are orthogonal."""


@register_part("ill-conditioned")
@dataclass(frozen=True)
class IllConditionedMatrix(RotationallyInvariant):
    """Random singular vectors, and singular values that fall geometrically by `condition`."""

    condition: float = 100.0

    def __post_init__(self) -> None:
        ratio = real_number("condition", self.condition, "from 1 to 1e12", lambda c: 1 <= c <= 1e12)
        self._set(condition=ratio)


@register_part("dct")
@dataclass(frozen=True)
class DctMatrix(RotationallyInvariant):
    """Random rows of the DCT, with random signs on the columns: a fast operator."""

    most_rate = 1
    is_rotation_invariant = False

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Any:
        from csbench.linear.operator import subsampled_dct

        signs = rng.choice([-1.0, 1.0], cell.n)
        return subsampled_dct(rng.permutation(cell.n)[: cell.m], signs)

    def memory(self, cell: Cell, prior: Prior | None) -> float:
        return 40 * cell.n
