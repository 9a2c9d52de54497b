"""Proximal steps for `0.5 |y - A x|^2 + penalty sum |x_g|`, over blocks g of equal length.

`weight[g]` is the mean squared norm of the block's columns. Steps are divided by it, so unequal
columns converge as fast as equal ones.
"""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, helper, kernel


@helper
def _proximal_step(
    point: Array, gradient: Array, weight: Array, size: float, threshold: float, out: Array
) -> float:
    """Step along `gradient = A^T r` and shrink. Returns the divergence of the shrinking."""
    length, divergence = point.size // weight.size, 0.0
    if length == 1:
        for j in range(point.size):
            step = size / weight[j] if weight[j] > 0 else 0.0
            moved = point[j] + step * gradient[j]
            excess = abs(moved) - step * threshold
            out[j] = math.copysign(excess, moved) if excess > 0 else 0.0
            divergence += 1.0 if excess > 0 else 0.0
        return divergence
    for block in range(weight.size):
        step, squares = size / weight[block] if weight[block] > 0 else 0.0, 0.0
        for j in range(block * length, (block + 1) * length):
            out[j] = point[j] + step * gradient[j]
            squares += out[j] ** 2
        kept = 1 - step * threshold / math.sqrt(squares) if squares > 0 else 0.0
        for j in range(block * length, (block + 1) * length):
            out[j] *= max(kept, 0.0)
        divergence += 1 + (length - 1) * kept if kept > 0 else 0.0
    return divergence


# The entries of `states[k]` in `amp_step`.
ROWS, PENALTY, LEAST_ALPHA, THRESHOLD, FIRST_POWER, LEAST_POWER, STALLED, ITERATIONS = range(8)
STATE_SIZE = 8
_PATIENCE = 8
_ROUNDING_SHARE = 2e-4  # of the noise level: loose, since AMP only gives a start


def first_state(rows: int, penalty: float, least_alpha: float, y_power: float) -> list[float]:
    threshold = max(penalty, 1.2 * least_alpha * math.sqrt(y_power))
    return [rows, penalty, least_alpha, threshold, y_power, math.inf, 0, 0]


@ParallelKernel
def amp_step(
    live: Array,
    states: Array,
    weights: Array,
    back: Array,
    x: Array,
    z: Array,
    allowance: Array,
    ended: Array,
) -> None:
    """One step of the AMP whose fixed point is the minimiser. It leaves the Onsager term in z.

    The threshold stays above the least alpha times the size of z, or too many entries would pass.
    A problem ends when z stops shrinking, and goes back to x = 0 if z grows.
    """
    for index in prange(live.size):
        k = live[index]
        state, estimate, own_z, power = states[k], x[k], z[k, : int(states[k, ROWS])], 0.0
        for i in range(own_z.size):
            power += own_z[i] ** 2 / own_z.size
        cut, moved = (
            max(state[THRESHOLD], state[LEAST_ALPHA] * math.sqrt(power)),
            np.empty(x[k].size),
        )
        onsager = _proximal_step(estimate, back[k], weights[k], 1.0, cut, moved) / own_z.size
        is_bounded = power <= 4 * state[FIRST_POWER]
        for j in range(moved.size):
            estimate[j] = moved[j] if is_bounded else 0.0
        for i in range(own_z.size):
            own_z[i] *= min(onsager, 1.0)
        state[THRESHOLD], allowance[k, 0] = state[PENALTY] + onsager * cut, _ROUNDING_SHARE * power
        state[STALLED] += 1
        state[ITERATIONS] += 1
        if power < 0.99 * state[LEAST_POWER]:
            state[LEAST_POWER], state[STALLED] = power, 0
        ended[k] = state[STALLED] >= _PATIENCE or not is_bounded


# The rows of `vectors` and the entries of `scalars` in `accelerated_step`.
START, START_GRADIENT, X, POINT, LAST_POINT, LAST_GRADIENT, WEIGHT, _GRADIENT, _NEW = range(9)
VECTORS = 9
CURVATURE, _AGE = range(2)


@kernel
def accelerated_step(
    weight: Array, penalty: float, back: Array, vectors: Array, scalars: Array, offset: Array
) -> float:
    """One step of FISTA with restarts, given `back = -A^T A offset` for `offset = point - start`.

    It writes the next offset, and returns the size of the step in units of the gradient.
    """
    start, x, point, new = vectors[START], vectors[X], vectors[POINT], vectors[_NEW]
    gradient = vectors[_GRADIENT]
    last_point, last_gradient = vectors[LAST_POINT], vectors[LAST_GRADIENT]

    # The last move shows a lower bound on the largest curvature, and a sharp one if it overshot.
    along = response = 0.0
    for j in range(x.size):
        gradient[j] = vectors[START_GRADIENT, j] + back[j]
        move, change = point[j] - last_point[j], last_gradient[j] - gradient[j]
        along += move * change
        response += change * change / vectors[WEIGHT, j] if move != 0 else 0.0
        last_point[j], last_gradient[j] = point[j], gradient[j]
    if response > scalars[CURVATURE] * along > 0:
        overshot = response > 2 * scalars[CURVATURE] * along
        scalars[CURVATURE] = 1.1 * min(response / along, 4 * scalars[CURVATURE])
        if overshot:
            scalars[_AGE] = 0
            for j in range(x.size):
                x[j] = point[j] = last_point[j] = start[j]
                gradient[j] = last_gradient[j] = vectors[START_GRADIENT, j]

    _proximal_step(point, gradient, weight, 1 / scalars[CURVATURE], penalty, new)
    size = uphill = 0.0
    for j in range(x.size):
        pull = (new[j] - point[j]) * vectors[WEIGHT, j]
        size += pull * (new[j] - point[j])
        uphill -= pull * (new[j] - x[j])
    scalars[_AGE] = 0 if uphill > 0 else scalars[_AGE] + 1
    momentum = scalars[_AGE] / (scalars[_AGE] + 1)
    for j in range(x.size):
        point[j] = new[j] + momentum * (new[j] - x[j])
        x[j], offset[j] = new[j], point[j] - start[j]
    return scalars[CURVATURE] * math.sqrt(size)
