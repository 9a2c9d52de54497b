"""What soft thresholding does to `r = x + N(0, tau^2)` when x follows a Gaussian mixture."""

import math

from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elementary import exp
from csbench.kernels.jit import ParallelKernel, helper
from csbench.kernels.scalar import NODE_WEIGHTS, NODES, PANEL_POINTS, TAIL, log_normaliser


@helper
def _moments(
    low: float, high: float, block_length: int, intercept: float, slope: float
) -> tuple[float, float, float, float]:
    """`E[1], E[e], E[e^2]` and `E[1 / w]` over `low < w < high`, with `e = intercept + slope w`.

    w is standard normal, or the norm of a standard normal block.
    """
    mode = math.sqrt(block_length - 1)
    low, high = max(low, mode - TAIL), min(high, mode + TAIL)
    constant = log_normaliser(block_length)
    if block_length == 1:
        constant -= math.log(2.0)
    else:
        low = max(low, 0.0)
    panels = math.ceil(max(high - low, 0.0) / (TAIL / 2))
    mass = first = second = inverse = 0.0
    for panel in range(panels):
        half = 0.5 * (high - low) / panels
        middle = low + half * (2 * panel + 1)
        for i in range(PANEL_POINTS):
            w = middle + half * NODES[i]
            radial = (block_length - 1) * math.log(w) if block_length > 1 else 0.0
            weight = half * NODE_WEIGHTS[i] * exp(constant + radial - 0.5 * w * w)
            error = intercept + slope * w
            mass += weight
            first += weight * error
            second += weight * error * error
            inverse += weight / w if block_length > 1 else 0.0
    return mass, first, second, inverse


@ParallelKernel
def soft_threshold_risk(
    weights: Array, mixture: Array, block_length: int, tau: Array, alpha: Array, out: Array
) -> None:
    """Three numbers per point for the threshold `alpha tau` on the norm of each block.

    `out[0]` is the MSE per entry. `out[1]` is the mean derivative of an entry's estimate, which
    for single entries is the chance of passing. `out[2]` has the sign of the MSE's slope in alpha.
    `weights[point]` replaces the mixture's own.
    """
    for point in prange(tau.size):
        noise_var, threshold = tau[point] ** 2, alpha[point] * tau[point]
        risk = derivative = overshoot = passing = 0.0
        for k in range(mixture.shape[1]):
            weight, mean, variance = weights[point, k], mixture[1, k], mixture[2, k]
            width = math.sqrt(variance + noise_var)
            # Errors are taken from the posterior mean given k, whose own error is known.
            risk += weight * variance * noise_var / width**2
            edges = (-threshold - mean) / width, (threshold - mean) / width
            stopped = _moments(edges[0], edges[1], block_length, mean, variance / width)
            risk += weight * stopped[2] / block_length
            for side in range(2 if block_length == 1 else 1):
                edge = edges[1] if side == 0 else -edges[0]
                passed = _moments(edge, math.inf, block_length, -threshold, noise_var / width)
                risk += weight * passed[2] / block_length
                shrinkage = (1 - 1 / block_length) * threshold / width * passed[3]
                derivative += weight * (passed[0] - shrinkage)
                overshoot += weight * passed[1]
                passing += weight * passed[0]
        out[0, point], out[1, point] = risk, derivative
        out[2, point] = -overshoot / (tau[point] * passing + 1e-300)
