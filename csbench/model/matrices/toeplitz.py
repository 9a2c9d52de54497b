"""A Gaussian matrix whose neighbouring columns are correlated."""

import math
from dataclasses import dataclass

import numpy as np

from csbench.errors import real_number
from csbench.kernels.arrays import Array
from csbench.linear.protected import protected_array
from csbench.model.cell import Cell
from csbench.model.matrices.base import Ensemble
from csbench.model.moments import rounded
from csbench.model.priors.base import Prior
from csbench.model.registry import register_part
from csbench.model.signals.base import Signal

_ENTRIES_AT_ONCE = 2**18


@register_part("toeplitz")
@dataclass(frozen=True)
class ToeplitzMatrix(Ensemble):
    """Independent Gaussian rows, in which entries i and j have a correlation^|i - j|."""

    depends_on = ("n",)
    correlation: float = 0.5

    def __post_init__(self) -> None:
        wanted = "between -1 and 1"
        self._set(
            correlation=real_number("correlation", self.correlation, wanted, lambda c: abs(c) < 1)
        )

    def draw(self, cell: Cell, prior: Prior | None, rng: np.random.Generator) -> Array:
        """Each row is a stationary autoregression."""
        from scipy.signal import lfilter

        def fill(A: Array) -> None:
            rows = 1 + _ENTRIES_AT_ONCE // cell.n
            for start in range(0, cell.m, rows):
                part = A[start : start + rows]
                innovations = rng.standard_normal(part.shape) / math.sqrt(cell.n)
                innovations[:, 1:] *= math.sqrt(1 - self.correlation**2)
                part[:] = lfilter([1], [1, -self.correlation], innovations).astype(np.float32)

        return protected_array((cell.m, cell.n), fill)

    def measured_power(self, cell: Cell, prior: Prior | None, signal: Signal) -> float:
        """The mean of `x^T C x / N`, where `C[i, j] = correlation^|i - j|`."""
        n, moments, lags = cell.n, signal.moments(cell), np.arange(1, cell.n)
        lagged = moments.of_one_pair(n) * (n - lags) if moments.lagged is None else moments.lagged
        return rounded(moments.power + 2 * self.correlation**lags @ lagged / n)

    @property
    def keeps_power(self) -> bool:
        return False
