"""Passes over a float32 or float64 matrix, accumulated in float64.

BLAS could do most of these, but its idle threads spin and would slow the kernels that follow.
"""

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, strict_kernel


@ParallelKernel
def column_statistics(A: Array, bounds: Array, moments: Array, peak: Array) -> None:
    """Each column's sum, sum of squares and largest magnitude within each band of rows."""
    for band in prange(bounds.size - 1):
        sums, squares, largest = moments[band, 0], moments[band, 1], peak[band]
        for i in range(bounds[band], bounds[band + 1], 2):
            last = min(i + 1, bounds[band + 1] - 1)
            first, second, is_pair = A[i], A[last], float(last - i)
            for j in range(A.shape[1]):
                a, b = abs(first[j]), abs(second[j])
                sums[j] += first[j] + is_pair * second[j]
                squares[j] += np.float64(a) * a + is_pair * np.float64(b) * b
                largest[j] = np.fmax(largest[j], np.fmax(a, b))


@ParallelKernel
def residual_and_gradient(
    A: Array, bounds: Array, x: Array, y: Array, residual: Array, gradient: Array
) -> None:
    """`residual = y - A x` and, unless `gradient` has no columns, each band's `A^T residual`."""
    for band in prange(bounds.size - 1):
        total, last = gradient[band], bounds[band + 1] - 1
        for i in range(bounds[band], last + 1, 4):
            # Past the end of the band, its last row stands in and is given no weight.
            rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a0, a1, a2, a3 = A[rows[0]], A[rows[1]], A[rows[2]], A[rows[3]]
            d0 = d1 = d2 = d3 = 0.0
            for j in range(x.size):
                d0 += a0[j] * x[j]
                d1 += a1[j] * x[j]
                d2 += a2[j] * x[j]
                d3 += a3[j] * x[j]
            residual[rows[3]] = r3 = y[rows[3]] - d3
            residual[rows[2]] = r2 = y[rows[2]] - d2
            residual[rows[1]] = r1 = y[rows[1]] - d1
            residual[rows[0]] = r0 = y[rows[0]] - d0
            r1, r2, r3 = r1 * (i + 1 <= last), r2 * (i + 2 <= last), r3 * (i + 3 <= last)
            for j in range(total.size):
                total[j] += r0 * a0[j] + r1 * a1[j] + r2 * a2[j] + r3 * a3[j]


@strict_kernel
def reproducible_product(A: Array, columns: Array, values: Array) -> Array:
    """`A[:, columns] @ values`, summed in order: the same bits on any CPU and for any shape."""
    product = np.zeros(A.shape[0])
    for i in range(A.shape[0]):
        total = 0.0
        for j in range(columns.size):
            total += A[i, columns[j]] * values[j]
        product[i] = total
    return product
