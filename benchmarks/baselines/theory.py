"""Predictions for the Bernoulli-Gaussian prior."""

import math

import numpy as np
from scipy import optimize

from csbench.kernels.arrays import Array

# The integrand is even, smooth and soon negligible. So the trapezoid rule needs fewer nodes than
# Gauss-Legendre's to reach rounding error.
_SPACING, _NODES = 0.15, 57
_SQUARES = (_SPACING * np.arange(1, _NODES + 1)) ** 2
_WEIGHTS = _SPACING * math.sqrt(2 / math.pi) * _SQUARES * np.exp(-0.5 * _SQUARES)
_EXPONENT_TERMS = np.array([np.ones(_NODES), -0.5 * _SQUARES])
_POINTS_IN_CACHE = 1000


def numpy_mmse(sparsity: float, snr: Array) -> Array:
    """The scalar MMSE at many points, by a fixed rule."""
    width = 1 + snr
    offset, gain = math.log((1 - sparsity) / sparsity) + 0.5 * np.log(width), snr / width
    coefficients, integrals = np.column_stack([offset, gain]), np.empty(snr.size)
    for start in range(0, snr.size, _POINTS_IN_CACHE):
        part = slice(start, start + _POINTS_IN_CACHE)
        values = coefficients[part] @ _EXPONENT_TERMS
        np.exp(values, out=values)
        values += 1
        integrals[part] = np.reciprocal(values, out=values) @ _WEIGHTS
    return (sparsity + (1 - sparsity) * gain * integrals) / width


def numpy_bp_mse(sparsity: float, rate: float, noise_var: float) -> float:
    """State evolution with the same rule, iterated to a relative 1e-10."""
    mse, last = sparsity, math.inf
    while abs(last - mse) > 1e-10 * mse:
        width = 1 + rate / (noise_var + mse)
        gain, odds = 1 - 1 / width, (1 - sparsity) / sparsity * math.sqrt(width)
        integral = float(_WEIGHTS @ (1 / (1 + odds * np.exp(-0.5 * gain * _SQUARES))))
        mse, last = (sparsity + (1 - sparsity) * gain * integral) / width, mse
    return mse


def scipy_lasso_mse(sparsity: float, rate: float, noise_var: float) -> float:
    """The fixed point of the soft threshold's risk, at the best threshold for each noise level."""

    def risk_and_slope(alpha: float, tau: float) -> tuple[float, float]:
        """At the threshold `alpha tau`. The slope is in the threshold."""
        risk = slope = 0.0
        for weight, variance in ((sparsity, 1.0), (1 - sparsity, 0.0)):
            spread = math.sqrt(variance + tau**2)
            z = alpha * tau / spread
            tail = math.erfc(z / math.sqrt(2))
            density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
            risk += weight * variance * (1 - 2 * tail)
            risk += weight * spread**2 * ((1 + z * z) * tail - 2 * z * density)
            slope += weight * (2 * z * tail * spread - 4 * tau**2 * density / spread)
        return risk, slope

    def best_risk(tau: float) -> float:
        alpha = optimize.brentq(lambda a: risk_and_slope(a, tau)[1], 0, 6, xtol=1e-5)
        return risk_and_slope(alpha, tau)[0]

    ends = (math.sqrt((noise_var + mse) / rate) for mse in (0, sparsity))
    tau = optimize.brentq(lambda t: rate * t * t - noise_var - best_risk(t), *ends, rtol=1e-9)
    return rate * tau**2 - noise_var
