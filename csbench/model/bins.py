"""What knowing a Gaussian value's bin says about it."""

import math

import numpy as np
from scipy.special import erfcx

from csbench.kernels.arrays import Array

_NO_LIMIT = 1e100
_CERTAIN_FROM = 1e3  # deviations, beyond which the variance left is under 1e-6


def in_bins(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """For a standard normal between the edges: its mean, its fall in variance, and the probability.

    Densities and probabilities are taken relative to the density at the nearer edge, so a bin any
    distance out in a tail neither underflows nor cancels.
    """
    lower, upper = np.maximum(lower, -_NO_LIMIT), np.minimum(upper, _NO_LIMIT)
    flipped = lower + upper < 0
    near, far = np.where(flipped, -upper, lower), np.where(flipped, -lower, upper)
    # Nine deviations inside a bin, its edges no longer matter.
    near = np.maximum(near, -9)
    exponent = -0.5 * (far - near) * (far + near)
    ratio = np.exp(exponent)
    mass = math.sqrt(math.pi / 2) * (erfcx(near / math.sqrt(2)) - ratio * erfcx(far / math.sqrt(2)))
    mass = np.maximum(mass, 1e-300)
    mean = np.clip(-np.expm1(exponent) / mass, near, far)
    fall = np.where(near < _CERTAIN_FROM, np.clip(mean**2 - (near - ratio * far) / mass, 0, 1), 1)
    probability = mass * np.exp(-0.5 * near**2) / math.sqrt(2 * math.pi)
    return np.where(flipped, -mean, mean), fall, probability


def dequantised(bins: Array, signal_power: float, noise_var: float) -> tuple[Array, float]:
    """The best linear model of bins: y with `y = A x + error`, and the variance of that error.

    Each bin's centroid is scaled up until the error is uncorrelated with `A x` (Bussgang's
    decomposition). `signal_power` is the mean square of `A x`.
    """
    deviation = math.sqrt(signal_power + noise_var)
    centroids, falls, _ = in_bins(*(bins.T / deviation))
    gain = max(float(falls.mean()), 1e-12)
    return deviation / gain * centroids, noise_var + deviation**2 * (1 / gain - 1)
