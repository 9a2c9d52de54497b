"""The scalar channel `y = sqrt(snr) x + N(0, 1)` for a Gaussian mixture: MMSE and information.

Component k gives `y ~ N(centre_k, width_k)`. Both quantities are a closed form for a known
component plus an integral of non-negative terms, so nothing cancels at any SNR. The integral is
split into Gauss-Legendre panels at the places where its integrand changes character: a few
standard deviations from each centre, and where the odds between two components pass set levels.

When all means are zero the integral runs over the norm of y, which also serves blocks of entries
that share a component.
"""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elementary import exp
from csbench.kernels.jit import ParallelKernel, helper, inline_helper

PANEL_POINTS = 16
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(PANEL_POINTS)
TAIL = 9.0  # standard deviations beyond which a component has no mass

_DEVIATIONS = np.array([-1.0, -0.5, 0.0, 0.5, 1.0]) * TAIL
_LOG_ODDS = np.array([-80.0, -38.0, -14.0, -4.0, 0.0, 4.0, 14.0, 38.0, 80.0])
_NEGLIGIBLE = 42.0  # nats
_POINTS_PER_TASK = 32

# Rows of the table that describes the components at one SNR.
_CENTRE, _CURVATURE, _LOG_PEAK, _VARIANCE, _MEAN, _WEIGHT = range(6)


@inline_helper
def log_normaliser(dimension: int) -> float:
    """The logarithm of c, where the chi density is `c y^(dimension - 1) exp(-y^2 / 2)`."""
    return (1 - dimension / 2) * math.log(2.0) - math.lgamma(dimension / 2)


@inline_helper
def _log_density(table: Array, k: int, y: float) -> float:
    return table[_LOG_PEAK, k] - table[_CURVATURE, k] * (y - table[_CENTRE, k]) ** 2


@inline_helper
def _insert(edges: Array, count: int, y: float) -> int:
    """Put y in its place among the sorted `edges[:count]`, if it is strictly inside their span."""
    if not edges[0] < y < edges[count - 1]:
        return count
    at = count
    while edges[at - 1] > y:
        edges[at] = edges[at - 1]
        at -= 1
    edges[at] = y
    return count + 1


@helper
def _place_edges(table: Array, mode: float, edges: Array) -> int:
    """Add panel edges between `edges[0]` and `edges[1]`, and return how many there are."""
    count = 2
    for k in range(table.shape[1]):
        centre, curvature = table[_CENTRE, k], table[_CURVATURE, k]
        deviation = math.sqrt(0.5 / curvature)
        for step in range(_DEVIATIONS.size):
            count = _insert(edges, count, centre + deviation * (mode + _DEVIATIONS[step]))
        for j in range(k):
            # The log odds of k over j are a y^2 + 2 b y + c.
            a = table[_CURVATURE, j] - curvature
            b = curvature * centre - table[_CURVATURE, j] * table[_CENTRE, j]
            c = _log_density(table, k, 0.0) - _log_density(table, j, 0.0)
            count = _insert(edges, count, -b / a)
            for level in range(_LOG_ODDS.size):
                discriminant = b * b - a * (c - _LOG_ODDS[level])
                if discriminant > 0:
                    q = -(b + math.copysign(math.sqrt(discriminant), b))
                    count = _insert(edges, count, q / a)
                    count = _insert(edges, count, (c - _LOG_ODDS[level]) / q)
    return count


@helper
def _place_nodes(
    table: Array, block_length: int, prune: bool, edges: Array, heights: Array, nodes: Array
) -> int:
    """Fill `nodes` with positions and weights and return their number.

    `prune` drops panels where the runner-up component's density, which sets the size of the
    MMSE's integrand, is negligible. Within a panel it is monotone, so the edges tell.
    """
    count = _place_edges(table, math.sqrt(block_length - 1), edges)
    highest = -np.inf
    for edge in range(count):
        first = second = -np.inf
        for k in range(table.shape[1]):
            value = _log_density(table, k, edges[edge])
            first, second = max(first, value), max(second, min(first, value))
        heights[edge] = second
        if block_length > 1:
            heights[edge] += (block_length - 1) * math.log(edges[edge])
        highest = max(highest, heights[edge])
    used = 0
    for edge in range(count - 1):
        half = 0.5 * (edges[edge + 1] - edges[edge])
        matters = max(heights[edge], heights[edge + 1]) > highest - _NEGLIGIBLE
        if half > 0 and (matters or not prune):
            for i in range(PANEL_POINTS):
                nodes[0, used + i] = edges[edge] + half * (1 + NODES[i])
                nodes[1, used + i] = half * NODE_WEIGHTS[i]
            used += PANEL_POINTS
    return used


@helper
def _densities(table: Array, block_length: int, y: Array, densities: Array) -> None:
    """Each component's weighted density at y; the last row is their sum."""
    components = table.shape[1]
    total = densities[components]
    for i in range(y.size):
        total[i] = 1e-300
    for k in range(components):
        row = densities[k]
        peak, curvature, centre = table[_LOG_PEAK, k], table[_CURVATURE, k], table[_CENTRE, k]
        for i in range(y.size):
            row[i] = peak - curvature * (y[i] - centre) ** 2
        if block_length > 1:
            for i in range(y.size):
                row[i] += (block_length - 1) * math.log(y[i])
        for i in range(y.size):
            row[i] = exp(row[i])
            total[i] += row[i]


@helper
def _spread(table: Array, amplitude: float, y: Array, weights: Array, densities: Array) -> float:
    """The integral of the posterior variance between the components' means."""
    total, integral = densities[table.shape[1]], 0.0
    for k in range(table.shape[1]):
        for j in range(k):
            # Their posterior means differ by a line in y, written so that nothing cancels.
            kept_k, kept_j = 2 * table[_CURVATURE, k], 2 * table[_CURVATURE, j]
            slope = amplitude * (table[_VARIANCE, k] - table[_VARIANCE, j]) * kept_k * kept_j
            intercept = table[_MEAN, k] * kept_k - table[_MEAN, j] * kept_j
            first, second = densities[k], densities[j]
            for i in range(y.size):
                share = first[i] / total[i]
                integral += weights[i] * share * second[i] * (intercept + slope * y[i]) ** 2
    return integral


@helper
def _divergence(table: Array, weights: Array, densities: Array) -> float:
    """The integral of the posterior's divergence from the prior over components."""
    total, integral = densities[table.shape[1]], 0.0
    for k in range(table.shape[1]):
        prior = table[_WEIGHT, k]
        for i in range(weights.size):
            odds = densities[k, i] / (prior * total[i])
            # `odds log(odds) - odds + 1` is never negative, and its extra terms sum to zero.
            entropy = odds * math.log(odds) if odds > 1e-18 else 0.0
            integral += weights[i] * prior * total[i] * (entropy + _one_minus(odds))
    return integral


@inline_helper
def _one_minus(value: float) -> float:
    """Kept apart from the sum that it enters, which the compiler may reorder."""
    return 1 - value


@helper
def _integrate(
    mixture: Array, block_length: int, information: bool, snr: Array, out: Array
) -> None:
    weights, means, variances = mixture[0], mixture[1], mixture[2]
    components = weights.size
    radial = means[0] == 0 and means[-1] == 0
    constant = log_normaliser(block_length) - (0.0 if radial else math.log(2.0))
    reach = TAIL + math.sqrt(block_length - 1)
    most_edges = 2 + components * (_DEVIATIONS.size + (components - 1) * (_LOG_ODDS.size + 1))
    table, marks = np.empty((6, components)), np.empty((2, most_edges))
    nodes = np.empty((2, most_edges * PANEL_POINTS))
    batch = 32 * PANEL_POINTS
    densities = np.empty((components + 1, batch))
    edges, heights = marks[0], marks[1]

    for point in range(snr.size):
        amplitude, known, unknown = math.sqrt(snr[point]), 0.0, 0.0
        for k in range(components):
            power = snr[point] * variances[k]
            log_width = math.log1p(power)
            table[_CURVATURE, k] = 0.5 / (1 + power)
            table[_LOG_PEAK, k] = mixture[3, k] + constant - 0.5 * block_length * log_width
            table[_VARIANCE, k], table[_WEIGHT, k] = variances[k], weights[k]
            known += weights[k] * (0.5 * log_width if information else variances[k] / (1 + power))
        # Each stretch of the line is measured from its nearest mean, or a narrow component far
        # from zero would be lost to rounding at high SNR.
        for origin in range(components if components > 1 else 0):
            if origin > 0 and means[origin] == means[origin - 1]:
                continue
            left, right, low, high = np.inf, -np.inf, -np.inf, np.inf
            for k in range(components):
                table[_MEAN, k] = means[k] - means[origin]
                centre = table[_CENTRE, k] = amplitude * table[_MEAN, k]
                extent = reach * math.sqrt(0.5 / table[_CURVATURE, k])
                left, right = min(left, centre - extent), max(right, centre + extent)
                if means[k] < means[origin]:
                    low = max(low, 0.5 * centre)
                elif means[k] > means[origin]:
                    high = min(high, 0.5 * centre)
            edges[0], edges[1] = 0.0 if radial else max(left, low), min(right, high)
            used = _place_nodes(table, block_length, not information, edges, heights, nodes)
            for start in range(0, used, batch):
                stop = min(start + batch, used)
                y, node_weights = nodes[0, start:stop], nodes[1, start:stop]
                _densities(table, block_length, y, densities)
                if information:
                    unknown += _divergence(table, node_weights, densities)
                else:
                    unknown += _spread(table, amplitude, y, node_weights, densities)
        out[point] = known + unknown / block_length


@ParallelKernel
def scalar_channel(
    mixture: Array, block_length: int, information: bool, snr: Array, out: Array
) -> None:
    """The MMSE per entry, or the mutual information in nats, at each finite `snr`.

    The rows of `mixture` are weights, means (ascending), variances and log weights.
    """
    for task in prange((snr.size + _POINTS_PER_TASK - 1) // _POINTS_PER_TASK):
        start, stop = task * _POINTS_PER_TASK, (task + 1) * _POINTS_PER_TASK
        _integrate(mixture, block_length, information, snr[start:stop], out[start:stop])
