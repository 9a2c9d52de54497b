"""Products with a matrix that is not an array."""

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.linear.products import PlainSweeper, Products, Sweeper, back_project

_PROBED_ENTRIES = 30_000  # enough to know an operator's scale to 1%
_MOST_PROBES = 64
_COLUMN_PROBES = 32


class OperatorProducts(Products):
    """The columns' norms are measured on random vectors, unless the operator states them."""

    def _measure(self) -> None:
        self.energy = np.repeat(self.heights[:, None] / self.n, self.n, axis=1)
        self.mean_energy = np.ones(self.heights.size)
        if getattr(self.A, "is_standard", False):
            return
        rng = np.random.default_rng(0)
        for index, m in enumerate(self.heights):
            A = self.matrices[self.height.tolist().index(index)]
            count = max(min(-(-_PROBED_ENTRIES // self.n), _MOST_PROBES), _COLUMN_PROBES)
            squares = np.zeros(self.n)
            for _ in range(count):
                signs = rng.choice([-1.0, 1.0], m)
                squares += back_project(A, signs - signs.mean()) ** 2
            of_mean = np.square(back_project(A, np.ones(m))) / m  # measured apart, and exactly
            self.energy[index] = _shrunk(squares / count, count) + of_mean
            self.mean_energy[index] = of_mean.sum()
        if not np.isfinite(self.energy).all():
            raise InputError("The operator A returned a NaN or infinite value.")

    def sweeper(self) -> Sweeper:
        return PlainSweeper(self.matrices, self.y)

    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        return PlainSweeper([self.matrices[k]], np.zeros((1, self.rows[k])), columns)

    def residual_and_gradient(self, k: int, x: Array) -> tuple[Array, Array]:
        residual = self.y[k, : self.rows[k]] - self.matrices[k] @ x
        return residual, back_project(self.matrices[k], residual)


class SparseProducts(OperatorProducts):
    def _measure(self) -> None:
        matrices = [self.A[:rows] for rows in self.heights]
        self.energy = np.array([A.power(2).sum(axis=0) for A in matrices])
        self.mean_energy = np.array([np.square(A.sum(axis=0)).sum() / A.shape[0] for A in matrices])

    def columns(self, k: int, columns: Array) -> Array:
        return self.matrices[k][:, columns].toarray()


def _shrunk(energy: Array, probes: int) -> Array:
    """Measured energies, drawn together by as much of their spread as the probes explain."""
    seen = energy > 0
    if not seen.any() or not np.isfinite(energy).all():
        return energy
    logs = np.log(energy[seen])
    real = max(1 - 1.2 * 2 / probes / max(logs.var(), 1e-300), 0)
    shrunk = np.zeros_like(energy)
    shrunk[seen] = np.exp(real * (logs - logs.mean()))
    # Not by their sums, which one large column would set.
    return shrunk * np.mean(energy[seen] / shrunk[seen])
