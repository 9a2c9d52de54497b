"""The replica equations for a rotationally invariant matrix, which are also VAMP's fixed points.

With `h = s mse`, `t = noise_var (1 - h) / mse`, and means over the non-zero eigenvalues of `A^T A`:

    h = min(rate, 1) E[ value / (value + t) ]
    2 F = 2 I(s) + min(rate, 1) E[ ln(1 + value / t) ] + ln(1 - h)
"""

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.matrices.base import Matrix
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.theory.roots import find_root
from csbench.theory.scanned import ScannedCurve

_MOST_LOG_RATE = 600.0


class SpectralCurve(ScannedCurve):
    def __init__(self, mixture: ScalarChannel, matrix: Matrix) -> None:
        super().__init__(mixture)
        self.matrix = matrix

    def _law(self, rate: Array) -> tuple[Array, Array]:
        law = self.matrix.eigenvalues(rate)
        assert law is not None
        return law

    def _mean_inverse(self, rate: Array, t: Array) -> tuple[Array, Array]:
        """The means of `value / (value + t)` and of `1 / (value + t)`."""
        values, weights = self._law(rate)
        inverse = weights / (values + t[:, None])
        return np.einsum("...i,...i", values, inverse), inverse.sum(axis=1)

    def rate_of(self, s: Array, mse: Array, noise_var: Array) -> Array:
        """As h nears 1 above rate 1, it solves `mse = noise_var E[1 / (value + t)]` instead."""
        mse = np.maximum(mse, self.least_mse)
        h = np.minimum(s * mse, 1 - 1e-16)
        t = noise_var * (1 - h) / mse
        passed, inverse = self._mean_inverse(np.ones(1), t)
        is_tall = (h > 0.5) & (mse < noise_var * inverse)

        def surplus(log_rate: Array, which: Array) -> Array:
            rate = np.exp(log_rate)
            passed, inverse = self._mean_inverse(rate, t[which])
            tall = mse[which] / np.maximum(noise_var[which] * inverse, 1e-300)
            wide = np.minimum(rate, 1) * passed / h[which]
            return np.log(np.where(is_tall[which], tall, wide))

        low, high = (
            np.where(is_tall, 0, np.log(h)),
            np.where(is_tall | (h <= 0.5), _MOST_LOG_RATE, 0),
        )
        guess = np.log(np.where(is_tall, 1 + s * noise_var, h / passed))
        return np.exp(find_root(surplus, low, high, guess=guess, slope=1.0, tolerance=1e-12))

    def _measurement_energy(self, s: Array, rate: Array, noise_var: Array) -> Array:
        mse = np.maximum(self.mixture.mmse(s), self.least_mse)
        unexplained, rank = np.maximum(1 - s * mse, 1e-300), np.minimum(rate, 1)
        values, weights = self._law(rate)
        logs = np.log((noise_var * unexplained)[:, None] + values * mse[:, None])
        return 0.5 * (rank * (logs * weights).sum(axis=1) + (1 - rank) * np.log(unexplained))
