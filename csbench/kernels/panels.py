"""A Gaussian prediction times a likelihood whose log is a polynomial on each of some panels."""

import math

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.jit import helper, kernel

# The entries of `bounds[panel]`: its ends, and the least and the largest log-likelihood on it.
LEFT, RIGHT, BOTTOM, TOP = range(4)
STEEPEST = 10.0  # nats of log-likelihood that one Gauss-Legendre rule follows

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_WIDEST = 4.0  # deviations of the prediction that one rule follows
_NEGLIGIBLE = 24.0  # nats
_MOST_PIECES = 64
_NOTHING = -1e300
_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)


@helper
def _least_log_mass(bounds: Array, p: float, deviation: float) -> float:
    """Roughly a lower limit on the integral, from the part of each panel that is nearest to p."""
    least = _NOTHING
    for k in range(len(bounds)):
        left, right = (bounds[k, LEFT] - p) / deviation, (bounds[k, RIGHT] - p) / deviation
        height = bounds[k, BOTTOM] - 0.5 * max(left, -right, 0.0) ** 2
        if height > least:
            least = max(least, height + math.log(min(right - left, 1.0) + 1e-300))
    return least


@helper
def _moments(
    bounds: Array, coefficients: Array, p: float, deviation: float, work_space: Array
) -> tuple[float, float, float]:
    """With `u = (z - p) / deviation`: the log of the evidence, and the mean and variance of u."""
    u, t, exponent = work_space[0], work_space[1], work_space[2]
    cut_off = _least_log_mass(bounds, p, deviation) - _NEGLIGIBLE
    scale, mass, first, second = _NOTHING, 0.0, 0.0, 0.0  # the sums are in units of exp(scale)
    for k in range(len(bounds)):
        if bounds[k, TOP] <= cut_off:
            continue
        left, right = (bounds[k, LEFT] - p) / deviation, (bounds[k, RIGHT] - p) / deviation
        reach = math.sqrt(2 * (bounds[k, TOP] - cut_off))
        start, stop = max(left, -reach), min(right, reach)
        if stop <= start:
            continue
        fall = (bounds[k, TOP] - bounds[k, BOTTOM]) * (stop - start) / (right - left)
        pieces = math.ceil(min(max((stop - start) / _WIDEST, fall / STEEPEST), _MOST_PIECES))
        half, stretch = 0.5 * (stop - start) / pieces, 2 / (right - left)
        for piece in range(pieces):
            for i in range(_NODES.size):
                u[i] = start + half * (2 * piece + 1 + _NODES[i])
                t[i], exponent[i] = (u[i] - left) * stretch - 1, 0.0
            for power in range(coefficients.shape[1] - 1, -1, -1):
                coefficient = coefficients[k, power]
                for i in range(_NODES.size):
                    exponent[i] = exponent[i] * t[i] + coefficient
            for i in range(_NODES.size):
                height = bounds[k, TOP] + exponent[i] - 0.5 * u[i] * u[i]
                if height > scale:
                    shrink, scale = math.exp(scale - height - 30), height + 30
                    mass, first, second = mass * shrink, first * shrink, second * shrink
                weight = half * _WEIGHTS[i] * math.exp(height - scale)
                mass += weight
                first += weight * u[i]
                second += weight * u[i] * u[i]
    if mass == 0:
        return _NOTHING, 0.0, 1.0
    mean = first / mass
    return scale + math.log(mass) - _LOG_ROOT_2_PI, mean, max(second / mass - mean * mean, 0.0)


@kernel
def posteriors(
    starts: Array,
    bounds: Array,
    coefficients: Array,
    rows: Array,
    p: Array,
    deviation: float,
    out: Array,
) -> None:
    """`out[:, i]` gets `_moments` for the prediction `p[i]` of measurement `rows[i]`.

    A row's panels are `starts[row]:starts[row + 1]`. On each, the log-likelihood is its `TOP` plus
    a polynomial in a variable that runs from -1 to 1, with the lowest power first.
    """
    work_space = np.empty((3, _NODES.size))
    for i in range(p.size):
        own = slice(starts[rows[i]], starts[rows[i] + 1])
        found = _moments(bounds[own], coefficients[own], p[i], deviation, work_space)
        out[0, i], out[1, i], out[2, i] = found
