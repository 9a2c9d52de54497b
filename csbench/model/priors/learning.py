"""Learning a Gaussian mixture by expectation-maximisation."""

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.denoise import TASK, denoise_and_count
from csbench.model.priors.mixtures import GaussianMixture

_FIT_COMPONENTS = 4
_FIT_STEPS = 200


class LearnedMixture:
    """A denoiser that takes one EM step each time. A mean or a variance of 0 stays 0."""

    def __init__(self, weights: Array, means: Array, variances: Array) -> None:
        self.table = np.array([weights, means, variances, np.log(weights)])
        self._has_mean = 1.0 * (means != 0)

    def denoise_into(self, r: Array, snr: Array, mean: Array, variance: Array) -> None:
        table = self.table
        counts = np.zeros((-(-r.size // TASK), 3, table.shape[1]))
        arrays = r.ravel(), snr.ravel(), mean.ravel(), variance.ravel(), counts
        denoise_and_count(table, *arrays, microseconds=0.004 * r.size * table.shape[1])
        count, first, second = counts.sum(axis=0)
        count += 1e-100
        with np.errstate(invalid="ignore", over="ignore"):  # the caller notices divergence
            table[0], table[1] = count / r.size, self._has_mean * first / count
            table[2], table[3] = np.maximum(second / count - table[1] ** 2, 0), np.log(table[0])


def fitted_prior(values: Array) -> GaussianMixture:
    """A mixture of zero-mean components for the values' histogram, to three digits."""
    r, power = np.array(values, float).reshape(1, -1), float(np.mean(values**2))
    weights = np.geomspace(1, 0.02, _FIT_COMPONENTS)
    variances = power * np.geomspace(1e-3, 30, _FIT_COMPONENTS)
    learned = LearnedMixture(weights / weights.sum(), np.zeros(_FIT_COMPONENTS), variances)
    arrays = np.full_like(r, 1e9 / power), np.empty_like(r), np.empty_like(r)
    for _ in range(_FIT_STEPS):
        learned.denoise_into(r, *arrays)
    return GaussianMixture(*_rounded(*learned.table[:3]))


def _rounded(*rows: Array) -> tuple[list[float], ...]:
    """So that every CPU fits the same prior. The largest weight takes up the rounding."""
    weights, *rest = ([float(f"{value:.3g}") + 0.0 for value in row] for row in rows)
    weights[weights.index(max(weights))] = round(1 - sum(weights) + max(weights), 9)
    return weights, *rest
