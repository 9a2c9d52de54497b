"""The LASSO's best penalty for `A = B diag(units)`, where B is rotationally invariant.

At VAMP's fixed point, the LASSO acts like soft thresholding `units x + N(0, tau^2)` at
`alpha tau / units`. Let `risk` be the MSE of that, and `d` its mean derivative. With means over the
N eigenvalues s of `B^T B`, there is a ridge t for which

    d = E[s / (s + t)]
    d^2 tau^2 = noise_var E[s / (s + t)^2] + Var[s / (s + t)] (risk - d^2 tau^2) / (1 - d)^2
    penalty = alpha tau t d / (1 - d)
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior
from csbench.theory.lasso import SoftThreshold
from csbench.theory.roots import find_root

_MOST_CLASSES = 12
_GRID_SIZES = 16, 12
_AS_GOOD_DB = 0.02
_NOISELESS = 1e-12  # tau over the signal's deviation


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues of `B^T B` and their shares of all N. The shares left over are of zeros."""

    values: Array
    weights: Array

    def moments(self, ridge: Array) -> tuple[Array, Array, Array]:
        """The mean and variance of `s / (s + t)`, and the mean of `s / (s + t)^2`."""
        inverse = 1 / (self.values + ridge[:, None])
        passed = self.values * inverse
        mean = (passed * self.weights).sum(axis=1)
        variance = ((passed - mean[:, None]) ** 2 * self.weights).sum(axis=1)
        variance += max(1 - self.weights.sum(), 0) * mean**2
        return mean, variance, (passed * inverse * self.weights).sum(axis=1)

    def ridges(self) -> tuple[float, float]:
        """From a ridge that lets nearly all of the spectrum pass, to one that lets little."""
        order = np.argsort(self.values)
        shares = np.cumsum(self.weights[order]) / self.weights.sum()
        low, high = self.values[order[shares.searchsorted([0.01, 0.99])]]
        high = high or self.values.max()
        return max(1e-3 * low, 1e-15 * high), 1e3 * high


class Choice(NamedTuple):
    penalty: float
    ridge: float


class _FixedPoints:
    def __init__(
        self, prior: Prior, length: int, noise_var: float, spectrum: Spectrum, units: Array
    ) -> None:
        self.threshold = SoftThreshold(prior, length)
        self.noise_var, self.spectrum = noise_var, spectrum
        # Quantiles stand for all the columns. The more unequal those are, the more it takes.
        count = min(int(1 + 8 * np.log(units).std()), _MOST_CLASSES)
        self.units = np.quantile(units, (np.arange(count) + 0.5) / count)
        self.power = prior.power * np.mean(self.units**2)
        self.least_tau = _NOISELESS * np.sqrt(self.power)

    def _denoise(self, tau: Array, alpha: Array) -> tuple[Array, Array, Array]:
        """The MSE of x, that of `units x`, and the mean derivative."""
        own_tau, own_alpha = tau[:, None] / self.units, alpha[:, None] / self.units
        found = self.threshold.evaluate_marginal(own_tau.ravel(), own_alpha.ravel())
        mse, derivative, _ = found.reshape(3, *own_tau.shape)
        return mse.mean(axis=1), (mse * self.units**2).mean(axis=1), derivative.mean(axis=1)

    def solve(self, ridge: Array) -> tuple[Array, Array]:
        """The MSE and the penalty at each ridge. Both are 0 where recovery is exact."""
        d, variance, noise_gain = self.spectrum.moments(ridge)
        d = np.minimum(d, 1 - 1e-12)
        from_noise, feedback = self.noise_var * noise_gain / d**2, variance / (1 - d) ** 2
        log_alpha = np.full(ridge.size, np.log(np.median(self.units)))

        def alpha_at(tau: Array, which: Array) -> Array:
            def shortfall(log_alpha: Array, inner: Array) -> Array:
                derivative = self._denoise(tau[inner], np.exp(log_alpha))[2]
                return np.log(d[which[inner]] / (derivative + 1e-300))

            most = self.units.max() * (self.threshold.reach * self.units.max() / tau + 9)
            most += self.units.max() * np.sqrt(self.threshold.block_length)
            least = np.full(tau.size, 1e-9 * self.units.min())
            log_alpha[which] = find_root(
                shortfall, np.log(least), np.log(most), guess=log_alpha[which], tolerance=1e-3
            )
            return np.exp(log_alpha[which])

        def surplus(log_tau: Array, which: Array) -> Array:
            tau = np.exp(log_tau)
            risk = self._denoise(tau, alpha_at(tau, which))[1]
            fed_back = feedback[which] * risk / d[which] ** 2
            return np.log(tau**2 * (1 + feedback[which]) / (from_noise[which] + fed_back + 1e-300))

        low = np.maximum(np.sqrt(from_noise / (1 + feedback)), self.least_tau)
        high = 100 * np.sqrt(from_noise + self.power * (1 + feedback / d**2))
        log_low = np.log(low)
        tau = np.exp(
            find_root(surplus, log_low, np.log(high), guess=log_low, slope=1.0, tolerance=5e-3)
        )
        alpha = alpha_at(tau, np.arange(tau.size))
        is_inexact = tau > 2 * self.least_tau
        mse = np.where(is_inexact, self._denoise(tau, alpha)[0], 0)
        return mse, np.where(is_inexact, alpha * tau * ridge * d / (1 - d), 0)


def spectral_penalty(
    prior: Prior, block_length: int, noise_var: float, spectrum: Spectrum, units: Array
) -> Choice:
    """The largest penalty that is as good as the best, since a larger one is solved sooner."""
    fixed_points = _FixedPoints(prior, block_length, noise_var, spectrum, units)
    low, high = np.log(spectrum.ridges())
    for size in _GRID_SIZES:
        grid = np.linspace(low, high, size)
        mse, penalty = fixed_points.solve(np.exp(grid))
        chosen = np.flatnonzero(mse <= mse.min() * 10 ** (_AS_GOOD_DB / 10))[-1]
        low, high = grid[max(chosen - 1, 0)], grid[min(chosen + 1, grid.size - 1)]
    return Choice(float(penalty[chosen]), float(np.exp(grid[chosen])))
