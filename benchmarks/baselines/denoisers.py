"""Posterior moments from `r = x + N(0, 1 / snr)`, in r's own precision."""

import math
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array

_LEAST_EXPONENT = -40  # products of smaller numbers become subnormal, which is slow


def sparse_mean(r: Array, snr: float, sparsity: float, length: int = 1) -> tuple[Array, float]:
    """For Bernoulli-Gaussian entries or blocks: the mean, written over r, and the MSE."""
    gain = snr / (1 + snr)
    blocks = r.reshape(-1, length)
    squares = r * r if length == 1 else np.einsum("ij,ij->i", blocks, blocks)
    odds = squares * (-0.5 * snr * gain)
    odds += math.log((1 - sparsity) / sparsity) + 0.5 * length * math.log1p(snr)
    np.exp(np.maximum(odds, _LEAST_EXPONENT, out=odds), out=odds)
    active = odds + 1
    np.reciprocal(active, out=active)
    odds *= active
    odds *= active
    variance = length * float(active.sum()) / (1 + snr) + gain**2 * float(odds @ squares)
    active *= gain
    if length == 1:
        r *= active
    else:
        r *= np.repeat(active, length)
    return r, variance / r.size


def sparse_moments(r: Array, snr: Array, sparsity: float) -> tuple[Array, Array]:
    """For Bernoulli-Gaussian entries with an snr each: the mean and the variance of each."""
    width = 1 + snr
    centre = r * (snr / width)
    odds = np.exp(np.maximum(-0.5 * snr * centre * r, _LEAST_EXPONENT))
    odds *= (1 - sparsity) / sparsity * np.sqrt(width)
    active = 1 / (1 + odds)
    mean = active * centre
    return mean, active / width + odds * mean * mean


def mixture_mean(r: Array, snr: float, table: Array) -> tuple[Array, float, tuple[Any, ...]]:
    """For a Gaussian mixture: the mean, the mean variance, and the sums that an EM step needs.

    Each component's log likelihood is a quadratic in r, and its posterior mean is linear in r. So
    small matrix products give all of them, and every sum.
    """
    weights, means, variances = table[:3]
    kept = 1 / (1 + snr * variances)
    curvature, offsets, slopes = -0.5 * snr * kept, kept * means, 1 - kept
    constants = np.log(weights) + 0.5 * np.log(kept) + curvature * means**2
    powers = np.empty((3, r.size), r.dtype)
    powers[0], powers[1] = 1, r
    np.multiply(r, r, out=powers[2])

    shares = np.array([constants, -2 * curvature * means, curvature], r.dtype).T @ powers
    shares -= shares.max(axis=0)
    np.exp(np.maximum(shares, _LEAST_EXPONENT, out=shares), out=shares)
    shares /= shares.sum(axis=0)
    centres = np.array([offsets, slopes], r.dtype).T @ powers[:2]
    mean = np.einsum("kj,kj->j", shares, centres)

    counts, firsts, seconds = powers @ shares.T
    centres -= mean
    centres *= centres
    variance = float(np.vdot(shares, centres)) + float(counts @ (variances * kept))
    sums = offsets * counts + slopes * firsts
    squares = (offsets**2 + variances * kept) * counts
    squares += 2 * offsets * slopes * firsts + slopes**2 * seconds
    return mean, variance / r.size, (counts, sums, squares)
