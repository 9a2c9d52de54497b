"""The exact posterior mean for `KBlockSparse`, with every pattern equally likely.

Let C be the covariance of y when no block is active, and `B = sqrt(1 - inactive_var) C^-1/2 A`.
With `G = I + B^T B` and `b = B^T C^-1/2 y`, Woodbury's identity gives the pattern S a log weight of

    (b_S^T G_SS^-1 b_S - log det G_SS) / 2

Patterns with a common prefix share its Schur complement, so each factors one block more.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from csbench.kernels.arrays import Array
from csbench.model.priors.blocks import KBlockSparse

_NEGLIGIBLE = 40  # nats under the likeliest pattern

Pattern = tuple[int, ...]


def shared_prefix_mmse(A: Array, y: Array, noise_var: float, prior: KBlockSparse) -> Array:
    length, gain = A.shape[1] // prior.blocks, math.sqrt(1 - prior.inactive_var)
    background = blas.dsyrk(prior.inactive_var, A.T, trans=True, lower=True)
    background.flat[:: len(y) + 1] += noise_var
    whitener = lapack.dtrtri(lapack.dpotrf(background, lower=True)[0], lower=True)[0]
    columns = blas.dtrmm(gain, whitener, A.T, side=1, lower=True, trans_a=True)
    gram = blas.dsyrk(1.0, columns, lower=True)
    gram.flat[:: len(gram) + 1] += 1
    white_y = blas.dgemv(1.0, whitener, y)
    b = blas.dgemv(1.0, columns, white_y)

    log_weights: dict[Pattern, float] = {(): 0.0}
    _extend((), gram, b, length, prior.max_active, log_weights)
    del log_weights[()]

    best, total, active = max(log_weights.values()), 0.0, np.zeros(b.size)
    for pattern, log_weight in log_weights.items():
        if log_weight > best - _NEGLIGIBLE:
            own = (length * np.array(pattern)[:, None] + np.arange(length)).ravel()
            weight = math.exp(log_weight - best)
            active[own] += weight * lapack.dposv(gram[np.ix_(own, own)], b[own], lower=True)[1]
            total += weight
    active /= total
    # What the active blocks leave of y is shared among the small parts of all blocks.
    left = white_y - blas.dgemv(1.0, columns, active, trans=True)
    return gain * active + prior.inactive_var / gain * blas.dgemv(1.0, columns, left)


def _factor(block: Array, b: Array) -> tuple[Array, Array, float]:
    """A block's Cholesky factor, b whitened by it, and what the block adds to a log weight."""
    factor = lapack.dpotrf(block, lower=True, overwrite_a=True, clean=False)[0]
    half = blas.dtrsv(factor, b, lower=True)
    return factor, half, 0.5 * blas.ddot(half, half) - np.log(factor.diagonal()).sum()


def _extend(
    prefix: Pattern, schur: Array, b: Array, length: int, most: int, found: dict[Pattern, float]
) -> None:
    """Weigh every pattern that continues the prefix. `schur` and b are of the blocks after it."""
    first = prefix[-1] + 1 if prefix else 0
    for top in range(0, b.size, length):
        pattern = (*prefix, first + top // length)
        own, later = slice(top, top + length), slice(top + length, None)
        factor, half, gained = _factor(schur[own, own].copy("F"), b[own])
        found[pattern] = found[prefix] + gained
        if len(pattern) == most or top + length == b.size:
            continue
        # Inverting and multiplying is quicker than a triangular solve.
        inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        panel = blas.dtrmm(1.0, inverse, schur[later, own].T, lower=True)
        rest, later_b = schur[later, later], blas.dgemv(-1.0, panel, half, 1.0, b[later], trans=1)
        if len(pattern) + 1 < most:
            updated = blas.dsyrk(-1.0, panel, 1.0, rest, trans=True, lower=True)
            _extend(pattern, updated, later_b, length, most, found)
            continue
        # The last block of a pattern needs only the diagonal of the Schur complement.
        for index, start in enumerate(range(0, later_b.size, length), pattern[-1] + 1):
            last = slice(start, start + length)
            block = blas.dsyrk(-1.0, panel[:, last], 1.0, rest[last, last], trans=True, lower=True)
            found[*pattern, index] = found[pattern] + _factor(block, later_b[last])[2]
