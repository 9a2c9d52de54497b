"""VAMP for a Bernoulli-Gaussian signal, from a float32 Gram matrix of a wide matrix.

Every large product goes through SciPy's BLAS: NumPy's has a thread pool of its own.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from benchmarks.baselines.denoisers import sparse_mean
from csbench.kernels.arrays import Array
from csbench.model.problem import Problem

# From a residual and a ridge: `(G + ridge)^-1 residual`, and the trace of `G (G + ridge)^-1`.
Ridge = Callable[[Array, float], tuple[Array, float]]


def by_eigenvectors(gram: Array) -> Ridge:
    values, basis = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    values = np.maximum(values, 0)

    def solve(residual: Array, ridge: float) -> tuple[Array, float]:
        gains = 1 / (values + ridge)
        rotated = blas.sgemv(1.0, basis, residual, trans=True)
        return blas.sgemv(1.0, basis, gains * rotated), float((gains * values).sum())

    return solve


def by_tridiagonal_form(gram: Array) -> Ridge:
    """`G = Q T Q^T`, where Q stays a product of reflectors, and T gives the solve and the trace."""
    size = len(gram)
    work = int(lapack.ssytrd_lwork(size, lower=True)[0])
    packed, diagonal, beside, tau, _ = lapack.ssytrd(gram, lower=True, lwork=work, overwrite_a=True)
    reflectors = np.asfortranarray(packed[1:, :-1])
    diagonal, beside = diagonal.astype(float), beside.astype(float)

    def reflect(vector: Array, transpose: str) -> Array:
        # The least work space selects the unblocked routine, which suits a single vector.
        vector[1:] = lapack.sormqr("L", transpose, reflectors, tau, vector[1:, None], 1)[0][:, 0]
        return vector

    def solve(residual: Array, ridge: float) -> tuple[Array, float]:
        shifted = diagonal + ridge
        downwards, multipliers, _ = lapack.dpttrf(shifted, beside)
        upwards = lapack.dpttrf(shifted[::-1], beside[::-1])[0][::-1]
        # The pivots of the two eliminations give the diagonal of the inverse.
        trace = size - ridge * float((1 / (downwards + upwards - shifted)).sum())
        solution = lapack.dpttrs(downwards, multipliers, reflect(residual, "T"))[0]
        return reflect(solution.astype("f"), "N"), trace

    return solve


def numpy_vamp(
    problem: Problem,
    decompose: Callable[[Array], Ridge] = by_tridiagonal_form,
    damping: float = 0.9,
) -> tuple[Array, int]:
    """An operator is taken to have orthonormal rows, and needs no decomposition."""
    (m, n), sparsity = problem.A.shape, problem.prior.sparsity
    if isinstance(problem.A, np.ndarray):
        columns, y = problem.A.astype("f", copy=False).T, problem.y.astype("f")
        forward = partial(blas.sgemv, 1.0, columns, trans=True)
        backward = partial(blas.sgemv, 1.0, columns)
        solve = decompose(blas.ssyrk(1.0, columns, trans=True, lower=True))
    else:
        forward, backward, y = problem.A.matvec, problem.A.rmatvec, problem.y

        def solve(residual: Array, ridge: float) -> tuple[Array, float]:
            return residual / (1 + ridge), m / (1 + ridge)

    x, r, belief = np.zeros((3, n), y.dtype)
    belief_var, deviation = sparsity, 0.0
    for iteration in range(1, 1001):
        residual = y - forward(belief) if iteration > 1 else y.copy()
        dual, learned = solve(residual, problem.noise_var / belief_var)
        weight = damping if iteration > 1 else 1.0
        r += weight * (belief + backward(dual * (n / learned)) - r)
        deviation += weight * (math.sqrt(belief_var * (n / learned - 1)) - deviation)
        step = x
        x, variance = sparse_mean(r.copy(), deviation**-2, sparsity)
        step -= x
        if float(np.square(step).sum()) / n < 1e-5 * variance * damping**2:
            break
        alpha = min(variance / deviation**2, 0.99)
        belief, belief_var = (x - alpha * r) / (1 - alpha), variance / (1 - alpha)
    return x, iteration
