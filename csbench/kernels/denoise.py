"""Posterior means and variances of x from `r = x + N(0, 1 / snr)`, with an SNR for each entry."""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elementary import exp, larger
from csbench.kernels.jit import ParallelKernel, helper, kernel

_CHUNK = 256  # entries whose work space stays in the first-level cache
TASK = 8 * _CHUNK


@helper
def _denoise_chunk(
    mixture: Array, r: Array, snr: Array, mean: Array, variance: Array, work: Array
) -> None:
    components, size = mixture.shape[1], r.size
    top, total = work[2 * components], work[2 * components + 1]
    for i in range(size):
        top[i], total[i], mean[i], variance[i] = -np.inf, 0.0, 0.0, 0.0
    for k in range(components):
        centre, spread, log_weight = mixture[1, k], mixture[2, k], mixture[3, k]
        weight, kept = work[k], work[components + k]
        for i in range(size):
            kept[i] = share = 1 / (1 + snr[i] * spread) if spread > 0 else 1.0  # of the variance
            weight[i] = own = log_weight - 0.5 * snr[i] * share * (r[i] - centre) ** 2
            top[i] = larger(own, top[i])
    for k in range(components):
        centre, spread = mixture[1, k], mixture[2, k]
        weight, kept = work[k], work[components + k]
        for i in range(size):
            weight[i] = exp(weight[i] - top[i]) * (math.sqrt(kept[i]) if spread > 0 else 1.0)
        for i in range(size):
            total[i] += weight[i]
            mean[i] += weight[i] * (centre + snr[i] * spread * kept[i] * (r[i] - centre))
    for i in range(size):
        total[i] = 1 / total[i]
        mean[i] *= total[i]
    for k in range(components):
        centre, spread = mixture[1, k], mixture[2, k]
        weight, kept = work[k], work[components + k]
        for i in range(size):
            offset = centre + snr[i] * spread * kept[i] * (r[i] - centre) - mean[i]
            variance[i] += weight[i] * total[i] * (spread * kept[i] + offset * offset)


@ParallelKernel
def denoise_entries(mixture: Array, r: Array, snr: Array, mean: Array, variance: Array) -> None:
    """Independent entries. The rows of `mixture` are weights, means, variances, log weights."""
    for task in prange((r.size + TASK - 1) // TASK):
        work = np.empty((2 * mixture.shape[1] + 2, _CHUNK))
        for start in range(task * TASK, min((task + 1) * TASK, r.size), _CHUNK):
            at = slice(start, start + _CHUNK)
            _denoise_chunk(mixture, r[at], snr[at], mean[at], variance[at], work)


@ParallelKernel
def denoise_and_count(
    mixture: Array, r: Array, snr: Array, mean: Array, variance: Array, counts: Array
) -> None:
    """`denoise_entries`, and what EM needs: the posterior's sums of 1, x and x^2 by component.

    `counts` has a 3 x components table of zeros for each `TASK` entries.
    """
    components = mixture.shape[1]
    for task in prange(counts.shape[0]):
        work = np.empty((2 * components + 2, _CHUNK))
        for start in range(task * TASK, min((task + 1) * TASK, r.size), _CHUNK):
            at = slice(start, start + _CHUNK)
            observed, precision, scale = r[at], snr[at], work[2 * components + 1]
            _denoise_chunk(mixture, observed, precision, mean[at], variance[at], work)
            for k in range(components):
                centre, spread = mixture[1, k], mixture[2, k]
                weight, kept = work[k], work[components + k]
                count = first = second = 0.0
                for i in range(observed.size):
                    share = weight[i] * scale[i]
                    own = centre + precision[i] * spread * kept[i] * (observed[i] - centre)
                    count += share
                    first += share * own
                    second += share * (own * own + spread * kept[i])
                counts[task, 0, k] += count
                counts[task, 1, k] += first
                counts[task, 2, k] += second


@kernel
def chance_of_components(mixture: Array, chosen: Array, r: Array, snr: Array) -> Array:
    """Each entry's posterior probability of coming from one of the `chosen` components."""
    components, chance = mixture.shape[1], np.zeros(r.size)
    work, moments = np.empty((2 * components + 2, _CHUNK)), np.empty((2, _CHUNK))
    for start in range(0, r.size, _CHUNK):
        at = slice(start, start + _CHUNK)
        own, scale = chance[at], work[2 * components + 1]
        _denoise_chunk(mixture, r[at], snr[at], moments[0], moments[1], work)
        for k in range(components):
            if chosen[k]:
                for i in range(own.size):
                    own[i] = min(own[i] + work[k, i] * scale[i], 1.0)
    return chance


@kernel
def block_log_ratios(inactive_var: float, r: Array, snr: Array) -> Array:
    """Each row's log likelihood ratio of unit variance to `inactive_var`."""
    ratios = np.zeros(r.shape[0])
    for block in range(r.shape[0]):
        energy, volume = 0.0, 1.0
        for i in range(r.shape[1]):
            active, inactive = 1 + snr[block, i], 1 + snr[block, i] * inactive_var
            energy += (snr[block, i] * r[block, i]) ** 2 / (active * inactive)
            volume *= active / inactive
            if volume > 1e200 or i == r.shape[1] - 1:  # one logarithm serves many entries
                ratios[block] -= 0.5 * math.log(volume)
                volume = 1.0
        ratios[block] += 0.5 * (1 - inactive_var) * energy
    return ratios


@kernel
def denoise_blocks(
    inactive_var: float, log_odds: Array, r: Array, snr: Array, mean: Array, variance: Array
) -> None:
    """Rows that are active, with unit variance, at the given posterior log odds."""
    for block in range(r.shape[0]):
        on, off = 1 / (1 + math.exp(-log_odds[block])), 1 / (1 + math.exp(log_odds[block]))
        for i in range(r.shape[1]):
            active = 1 / (1 + snr[block, i])
            inactive = inactive_var / (1 + snr[block, i] * inactive_var)
            within, field = on * active + off * inactive, snr[block, i] * r[block, i]
            mean[block, i] = within * field
            variance[block, i] = within + on * off * ((active - inactive) * field) ** 2


@kernel
def counted_log_odds(log_pattern_weights: Array, log_ratios: Array) -> Array:
    """Posterior log odds of each block when a pattern of k active blocks has a weight set by k.

    `log_ratios` must be in descending order. `sums[j, k]` is the k-th elementary symmetric
    polynomial of the first j likelihood ratios, over its largest term. It lies between 1 and a
    binomial coefficient, however large the ratios.
    """
    blocks, most = log_ratios.size, log_pattern_weights.size - 1
    sums, joining = np.zeros((blocks + 1, most + 1)), np.zeros((blocks, most + 1))
    for j in range(blocks + 1):
        sums[j, 0] = 1.0
    for j in range(blocks):
        for k in range(1, min(j + 1, most) + 1):
            joining[j, k] = math.exp(log_ratios[j] - log_ratios[k - 1]) * sums[j, k - 1]
            sums[j + 1, k] = sums[j, k] + joining[j, k]

    # The posterior of the count. Ratios that two counts share are never added, so never cancel.
    count = np.zeros(most + 1)
    for k in range(most + 1):
        if log_pattern_weights[k] > -np.inf:
            own, rivals = log_pattern_weights[k] + math.log(sums[blocks, k]), 1.0
            for step in (-1, 1):
                between = 0.0
                for other in range(k + step, most + 1 if step > 0 else -1, step):
                    between += step * log_ratios[max(other, other - step) - 1]
                    rival = log_pattern_weights[other] + math.log(sums[blocks, other])
                    rivals += math.exp(between + (rival - own))
            count[k] = 1 / rivals

    # Walk back from the last block, tracking how many active ones are left among the earlier.
    log_odds = np.empty(blocks)
    for j in range(blocks - 1, -1, -1):
        on = off = 0.0
        for k in range(min(j + 1, most) + 1):
            joined = count[k] * (joining[j, k] / sums[j + 1, k])
            count[k] *= sums[j, k] / sums[j + 1, k]
            on, off = on + joined, off + count[k]
            if k > 0:
                count[k - 1] += joined
        log_odds[j] = math.log(on) - math.log(off)
    return log_odds
