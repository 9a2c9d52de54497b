"""Gram matrices under a correlated noise, on the same threads as the walk over patterns.

LAPACK is as fast, but its idle threads go on spinning and halve the speed of the walk that follows.
"""

from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.elimination import TILE_ROWS, factor_rows, subtract_products
from csbench.kernels.jit import ParallelKernel, kernel

DEPTH = 32  # rows of a factor that stay in the second-level cache together
_SHARES = 16


@ParallelKernel
def subtract_gram(work: Array, factor: int, depth: int, start: int, stop: int) -> None:
    """Subtract `F^T F` from the upper triangle between `start` and `stop`, in place.

    F is `depth` rows from row `factor`.
    """
    for share in prange(_SHARES):
        for i in range(start + share * TILE_ROWS, stop, _SHARES * TILE_ROWS):
            subtract_products(work, i, i, factor, depth, i, min(TILE_ROWS, stop - i), stop)


@kernel
def factor_in_place(work: Array, start: int, length: int, stop: int) -> None:
    """Replace `length` rows from `start` by those of the upper Cholesky factor."""
    factor_rows(work, start, 0, start, length, stop)
