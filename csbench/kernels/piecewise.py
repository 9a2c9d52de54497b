"""The posterior of x from `r = x + N(0, 1 / snr)`, for a density of exponential pieces and points.

On each piece the posterior is a truncated Gaussian. Its moments are taken outwards from its mode,
so that nothing underflows or cancels at any SNR, or at any distance into a tail.
"""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, helper

# Rows of the table of pieces. A point mass has equal ends, and its weight for a height.
LOW, HIGH, SLOPE, LOG_HEIGHT = range(4)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_NEARLY_FLAT = 1.0  # nats of fall, under which a difference of two tails would cancel
_NEGLIGIBLE = 60.0  # nats
_FRACTION_FROM = 10.0  # deviations
_FRACTION_DEPTH = 12
_TASK = 512


@helper
def _tail(decay: float, snr: float) -> tuple[float, float, float]:
    """The integrals of 1, t and t^2 times `exp(-decay t - snr t^2 / 2)` over t > 0."""
    root = math.sqrt(snr)
    if decay < _FRACTION_FROM * root:
        z, mass = decay / root, math.sqrt(math.pi / 2)
        if z > 0:
            mass *= math.exp(0.5 * z * z) * math.erfc(z / math.sqrt(2.0))
        first = 1 - z * mass
        return mass / root, first / snr, (mass - z * first) / (snr * root)
    # A continued fraction gives the ratio of each moment to the one before.
    ratio = 0.0
    for order in range(_FRACTION_DEPTH, 1, -1):
        ratio = order / (decay + snr * ratio)
    mean = 1 / (decay + snr * ratio)
    mass = 1 / (decay + snr * mean)
    return mass, mass * mean, mass * mean * ratio


@helper
def _stretch(decay: float, snr: float, length: float) -> tuple[float, float, float]:
    """The same over `0 < t < length`."""
    fall = length * (decay + 0.5 * snr * length)
    mass = first = second = 0.0
    if fall < _NEARLY_FLAT:
        for i in range(_NODES.size):
            t = 0.5 * length * (1 + _NODES[i])
            weight = 0.5 * length * _WEIGHTS[i] * math.exp(-t * (decay + 0.5 * snr * t))
            mass += weight
            first += weight * t
            second += weight * t * t
        return mass, first, second
    mass, first, second = _tail(decay, snr)
    if fall < _NEGLIGIBLE:
        height = math.exp(-fall)
        far_mass, far_first, far_second = _tail(decay + snr * length, snr)
        mass -= height * far_mass
        first -= height * (far_first + length * far_mass)
        second -= height * (far_second + length * (2 * far_first + length * far_mass))
    return mass, first, second


@helper
def _mode(pieces: Array, k: int, r: float, snr: float) -> tuple[float, float]:
    """Where the density times the likelihood is greatest on a piece, and its logarithm there."""
    low, high, slope = pieces[LOW, k], pieces[HIGH, k], pieces[SLOPE, k]
    if slope <= snr * (low - r):
        mode, offset = low, low - r
    elif slope >= snr * (high - r):
        mode, offset = high, high - r
    else:
        offset = slope / snr
        mode = r + offset
    densest = high if slope > 0 else low
    return mode, pieces[LOG_HEIGHT, k] + slope * (mode - densest) - 0.5 * snr * offset * offset


@helper
def _about_mode(pieces: Array, k: int, r: float, snr: float) -> tuple[float, float, float]:
    """A piece's integrals of 1, t and t^2, with t the distance from its mode and a height of 1."""
    low, high, slope = pieces[LOW, k], pieces[HIGH, k], pieces[SLOPE, k]
    if low == high:
        return 1.0, 0.0, 0.0
    rise_at_low, rise_at_high = slope - snr * (low - r), slope - snr * (high - r)
    if rise_at_low <= 0:
        return _stretch(-rise_at_low, snr, high - low)
    if rise_at_high >= 0:
        mass, first, second = _stretch(rise_at_high, snr, high - low)
        return mass, -first, second
    left, right = _stretch(0.0, snr, rise_at_low / snr), _stretch(0.0, snr, -rise_at_high / snr)
    return left[0] + right[0], right[1] - left[1], left[2] + right[2]


@helper
def _posterior(
    pieces: Array, r: float, snr: float, work: Array
) -> tuple[float, float, float, float]:
    """The mean, the variance, the chance that x is not 0, and the evidence."""
    modes, peaks, top = work[0], work[1], -np.inf
    for k in range(pieces.shape[1]):
        modes[k], peaks[k] = _mode(pieces, k, r, snr)
        top = max(top, peaks[k])
    total = nonzero = mean = variance = 0.0
    for k in range(pieces.shape[1]):
        # Twice the usual margin, since a point's height is a mass and a piece's is a density.
        if peaks[k] < top - 2 * _NEGLIGIBLE:
            continue
        mass, first, second = _about_mode(pieces, k, r, snr)
        weight, shift = mass * math.exp(peaks[k] - top), first / mass
        kept = total / (total + weight)
        total += weight
        share, apart = weight / total, modes[k] + shift - mean
        variance = kept * variance + share * (second / mass - shift * shift + kept * apart * apart)
        mean = kept * mean + share * (modes[k] + shift)
        if pieces[LOW, k] != 0 or pieces[HIGH, k] != 0:
            nonzero += weight
    return mean, variance, nonzero / total, total * math.exp(top)


@ParallelKernel
def denoise_pieces(
    pieces: Array, r: Array, snr: Array, mean: Array, variance: Array, extras: Array
) -> None:
    """Independent entries. A piece's height is at its denser end.

    The two rows of `extras` get the chance that x is not 0, and `E exp(-snr (r - x)^2 / 2)`.
    """
    for task in prange((r.size + _TASK - 1) // _TASK):
        work = np.empty((2, pieces.shape[1]))
        for i in range(task * _TASK, min((task + 1) * _TASK, r.size)):
            mean[i], variance[i], extras[0, i], extras[1, i] = _posterior(
                pieces, r[i], snr[i], work
            )
