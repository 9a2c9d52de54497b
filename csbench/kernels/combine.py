"""Combinations of a few long rows, and projections on them, in one pass and in float64."""

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel

_CHUNK = 8192  # columns of the two vectors that stay in cache for all the rows
_SHARES = 8
_ENTRIES_PER_MICROSECOND = 2000
_NONE = np.zeros(0)


def _partial_sums(length: int, count: int) -> Array:
    return np.zeros((min(_SHARES, 1 + length // _CHUNK), count))


def subtract(vector: Array, other: Array, out: Array) -> list[float]:
    """Write `vector - other` to `out`, and return the squared norms of `vector` and of that."""
    squares = _partial_sums(out.size, 2)
    _subtract(vector, other, out, squares, microseconds=2 * out.size / _ENTRIES_PER_MICROSECOND)
    return squares.sum(axis=0).tolist()


@ParallelKernel
def _subtract(vector: Array, other: Array, out: Array, squares: Array) -> None:
    shares = len(squares)
    for share in prange(shares):
        at = slice(share * out.size // shares, (share + 1) * out.size // shares)
        a, b, difference, whole, changed = vector[at], other[at], out[at], 0.0, 0.0
        for n in range(a.size):
            difference[n] = change = a[n] - b[n]
            whole += a[n] * a[n]
            changed += change * change
        squares[share, 0], squares[share, 1] = whole, changed


def add_and_project(rows: Array, weights: Array, total: Array, vector: Array) -> Array:
    """Add `weights @ rows` to `total`, and return `rows @ vector`."""
    dots = _partial_sums(rows.shape[1], len(rows))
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
