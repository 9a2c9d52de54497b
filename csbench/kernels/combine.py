"""Combinations of a few long rows, and projections on them, in one pass and in float64."""

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel

_CHUNK = 8192  # columns of the two vectors that stay in cache for all the rows
_SHARES = 8
_ENTRIES_PER_MICROSECOND = 2000
_NONE = np.zeros(0)


def add_and_project(rows: Array, weights: Array, total: Array, vector: Array) -> Array:
    """Add `weights @ rows` to `total`, and return `rows @ vector`."""
    dots = np.zeros((min(_SHARES, 1 + rows.shape[1] // _CHUNK), len(rows)))
    _pass(rows, weights, total, vector, dots, microseconds=rows.size / _ENTRIES_PER_MICROSECOND)
    return dots.sum(axis=0)


def project(rows: Array, vector: Array) -> Array:
    return add_and_project(rows, np.zeros(len(rows)), _NONE, vector)


def add_combination(rows: Array, weights: Array, total: Array) -> None:
    add_and_project(rows, weights, total, _NONE)


@ParallelKernel
def _pass(rows: Array, weights: Array, total: Array, vector: Array, dots: Array) -> None:
    """Rows go four at a time. Past the end, the last one stands in and counts for nothing."""
    last, length = len(rows) - 1, rows.shape[1]
    chunks, shares = (length + _CHUNK - 1) // _CHUNK, len(dots)
    for share in prange(shares):
        for chunk in range(share * chunks // shares, (share + 1) * chunks // shares):
            at = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
            sums, part = total[at], vector[at]  # either may be empty
            for i in range(0, last + 1, 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                a, b, c, d = rows[i][at], rows[j][at], rows[k][at], rows[m][at]
                wa, wb = weights[i], weights[j] * (j > i)
                wc, wd = weights[k] * (k > j), weights[m] * (m > k)
                for n in range(sums.size):
                    sums[n] += wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n]
                da = db = dc = dd = 0.0
                for n in range(part.size):
                    da += a[n] * part[n]
                    db += b[n] * part[n]
                    dc += c[n] * part[n]
                    dd += d[n] * part[n]
                dots[share, i] += da
                dots[share, j] += db * (j > i)
                dots[share, k] += dc * (k > j)
                dots[share, m] += dd * (m > k)
