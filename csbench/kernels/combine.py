"""Combinations of a few long rows, and projections on them, in one pass and in float64."""

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel

_CHUNK = 2048  # columns that stay in cache between the two halves
_SHARES = 8
_ENTRIES_PER_MICROSECOND = 2000
_NONE = np.zeros(0)


def project(rows: Array, vector: Array, after_adding: Array = _NONE) -> Array:
    """`rows @ vector`, after adding `after_adding @ rows` to the vector in place."""
    dots = np.zeros((_SHARES, len(rows)))
    _pass(rows, after_adding, vector, dots, microseconds=rows.size / _ENTRIES_PER_MICROSECOND)
    return dots.sum(axis=0)


def add_combination(rows: Array, weights: Array, vector: Array) -> None:
    """`vector += weights @ rows`."""
    no_dots = np.zeros((_SHARES, 0))
    _pass(rows, weights, vector, no_dots, microseconds=rows.size / _ENTRIES_PER_MICROSECOND)


@ParallelKernel
def _pass(rows: Array, weights: Array, vector: Array, dots: Array) -> None:
    """Rows go four at a time. Past the end, the last one stands in and counts for nothing."""
    last, chunks = len(rows) - 1, (vector.size + _CHUNK - 1) // _CHUNK
    for share in prange(_SHARES):
        for chunk in range(share * chunks // _SHARES, (share + 1) * chunks // _SHARES):
            at = slice(chunk * _CHUNK, (chunk + 1) * _CHUNK)
            part = vector[at]
            for i in range(0, weights.size, 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                a, b, c, d = rows[i][at], rows[j][at], rows[k][at], rows[m][at]
                wa, wb = weights[i], weights[j] * (j > i)
                wc, wd = weights[k] * (k > j), weights[m] * (m > k)
                for column in range(part.size):
                    part[column] += (
                        wa * a[column] + wb * b[column] + wc * c[column] + wd * d[column]
                    )
            for i in range(0, dots.shape[1], 4):
                j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                a, b, c, d = rows[i][at], rows[j][at], rows[k][at], rows[m][at]
                da = db = dc = dd = 0.0
                for column in range(part.size):
                    da += a[column] * part[column]
                    db += b[column] * part[column]
                    dc += c[column] * part[column]
                    dd += d[column] * part[column]
                dots[share, i] += da
                dots[share, j] += db * (j > i)
                dots[share, k] += dc * (k > j)
                dots[share, m] += dd * (m > k)
