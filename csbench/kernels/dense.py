"""Passes over a float32 or float64 matrix, accumulated in float64.

BLAS could do most of these, but its idle threads spin and would slow the kernels that follow.
"""

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elementary import larger
from csbench.kernels.jit import ParallelKernel, helper, kernel, strict_kernel


@ParallelKernel
def column_statistics(A: Array, bounds: Array, bands: Array) -> None:
    """Each column's sum, sum of squares and largest magnitude within each band of rows."""
    for band in prange(bounds.size - 1):
        sums, squares, largest = bands[band, 0], bands[band, 1], bands[band, 2]
        last, nothing = bounds[band + 1] - 1, np.zeros(A.shape[1], A.dtype)
        for i in range(bounds[band], last + 1, 4):
            a0, a1 = A[i], A[i + 1] if i + 1 <= last else nothing
            a2, a3 = A[i + 2] if i + 2 <= last else nothing, A[i + 3] if i + 3 <= last else nothing
            for j in range(A.shape[1]):
                a, b, c, d = a0[j], a1[j], a2[j], a3[j]
                peak = larger(larger(abs(a), abs(b)), larger(abs(c), abs(d)))
                w, x, y, z = np.float64(a), np.float64(b), np.float64(c), np.float64(d)
                sums[j] += (w + x) + (y + z)
                squares[j] += (w * w + x * x) + (y * y + z * z)
                largest[j] = larger(largest[j], np.float64(peak))


@kernel
def add_bands(
    bands: Array, bounds: Array, heights: Array, energy: Array, mean_energy: Array, peak: Array
) -> None:
    """The columns' energies and `|A^T 1|^2 / M` at each height, and their peaks over all rows."""
    sums, squares, index = np.zeros(peak.size), np.zeros(peak.size), 0
    peak.fill(0)
    for band in range(len(bands)):
        for j in range(peak.size):
            sums[j] += bands[band, 0, j]
            squares[j] += bands[band, 1, j]
            peak[j] = larger(peak[j], bands[band, 2, j])
        if bounds[band + 1] == heights[index]:
            total = 0.0
            for j in range(peak.size):
                energy[index, j] = squares[j]
                total += sums[j] ** 2
            mean_energy[index] = total / heights[index]
            index += 1


@ParallelKernel
def residual_and_gradient(
    A: Array, bounds: Array, x: Array, y: Array, residual: Array, gradient: Array
) -> None:
    """`residual += y - A x` and, unless `gradient` has no columns, each band's `A^T residual`."""
    for band in prange(bounds.size - 1):
        rows = slice(bounds[band], bounds[band + 1])
        _sweep(A[rows], x, y[rows], residual[rows], gradient[band])


@kernel
def sweep(A: Array, rows: Array, live: Array, x: Array, y: Array, z: Array, out: Array) -> None:
    """For each live problem k, on its first rows: `z[k] += y[k] - A x[k]`, `out[k] = A^T z[k]`."""
    for k in live:
        out[k].fill(0)
        _sweep(A[: rows[k]], x[k], y[k], z[k], out[k])


@helper
def _sweep(A: Array, x: Array, y: Array, z: Array, total: Array) -> None:
    last = len(A) - 1
    for i in range(0, last + 1, 4):
        # Past the end, the last row stands in and is given no weight.
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a0, a1, a2, a3 = A[i], A[j], A[k], A[m]
        d0 = d1 = d2 = d3 = 0.0
        for column in range(x.size):
            d0 += a0[column] * x[column]
            d1 += a1[column] * x[column]
            d2 += a2[column] * x[column]
            d3 += a3[column] * x[column]
        r0, r1 = z[i] + y[i] - d0, z[j] + y[j] - d1
        r2, r3 = z[k] + y[k] - d2, z[m] + y[m] - d3
        z[m], z[k], z[j], z[i] = r3, r2, r1, r0
        r1, r2, r3 = r1 * (j > i), r2 * (k > j), r3 * (m > k)
        for column in range(total.size):
            total[column] += r0 * a0[column] + r1 * a1[column] + r2 * a2[column] + r3 * a3[column]


@ParallelKernel
def gather_columns(A: Array, columns: Array, out: Array) -> None:
    """`out = A[:, columns]`, from four distant rows at once, whose waits for memory overlap."""
    last, quarter = len(A) - 1, (len(A) + 3) // 4
    for row in prange(quarter):
        # Past the end, the first of the four is copied again.
        i = np.int64(row)
        j = i + quarter if i + quarter <= last else i
        k = i + 2 * quarter if i + 2 * quarter <= last else i
        m = i + 3 * quarter if i + 3 * quarter <= last else i
        for place in range(columns.size):
            column = np.uintp(columns[place])
            out[i, place] = A[i, column]
            out[j, place] = A[j, column]
            out[k, place] = A[k, column]
            out[m, place] = A[m, column]


@strict_kernel
def reproducible_products(
    A: Array, rows: Array, starts: Array, columns: Array, values: Array
) -> Array:
    """Row k is `A[:rows[k], columns[own]] @ values[own]` and then zeros, for problem k's entries
    `own = slice(starts[k], starts[k + 1])`.

    Each entry is summed in order: the same bits on any CPU, and beside any other problems.
    """
    height = rows.max() if rows.size else 0
    products = np.zeros((rows.size, height))
    last = height - 1
    # Four rows stay in the cache for all problems, and their sums do not wait for each other.
    for i in range(0, height, 4):
        # Past the end, the last row stands in and its sums are dropped.
        a0, a1, a2, a3 = A[i], A[min(i + 1, last)], A[min(i + 2, last)], A[min(i + 3, last)]
        for k in range(rows.size):
            if rows[k] <= i:
                continue
            own_columns = columns[starts[k] : starts[k + 1]]
            own_values = values[starts[k] : starts[k + 1]]
            s0 = s1 = s2 = s3 = 0.0
            for j in range(own_columns.size):
                column = np.uint64(own_columns[j])  # spares the test for a negative index
                s0 += a0[column] * own_values[j]
                s1 += a1[column] * own_values[j]
                s2 += a2[column] * own_values[j]
                s3 += a3[column] * own_values[j]
            sums = (s0, s1, s2, s3)
            for offset in range(min(4, rows[k] - i)):
                products[k, i + offset] = sums[offset]
    return products
