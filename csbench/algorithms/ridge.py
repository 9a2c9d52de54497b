"""Ridge regressions `min |target - B u|^2 + noise_var |u|^2`, where B is scaled columns of A."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from csbench.algorithms.blas_threads import one_blas_thread
from csbench.algorithms.conjugate_gradients import TOLERANCE, by_refinement, in_full_precision
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.dense import gather_columns
from csbench.linear.products import back_project
from csbench.machine import require_memory

# The normal equations lose twice as many digits as the problem itself. Past this, use an SVD.
_WORST_CONDITION = 1e9
_GATHERED_PER_MICROSECOND = 400
_WORTH_THREADS = 2**22  # entries


class StoredRidge:
    """Ridge regressions on the first rows of B, through the smaller of its two Gram matrices.

    All products go through SciPy's BLAS: NumPy's has a thread pool of its own, and the two fight.
    """

    def __init__(self, A: Array, columns: Array, deviations: Array) -> None:
        m, width = A.shape[0], columns.size
        is_uniform = (deviations == deviations[0]).all()
        is_copied = width < A.shape[1] or not is_uniform or A.dtype != float
        size = 8 * (m * width * is_copied + 2 * min(m, width) ** 2)
        require_memory(size, f"A {m} x {width} regression")
        B = A if width == A.shape[1] else _gathered(A, columns)
        # A scale that all columns share is moved to the noise, which saves a copy.
        self.scale = deviations[0] if is_uniform else 1.0
        self.B = read_only(B.astype(float, copy=False) if is_uniform else B * deviations)

    def solve(
        self, targets: Sequence[Array], noise_vars: Sequence[float]
    ) -> Iterator[tuple[int, Array]]:
        """Each problem's index and solution."""
        ridges = [noise_var / self.scale**2 for noise_var in noise_vars]
        if len(targets) == 1 and (u := self._by_iterating(targets[0], ridges[0])) is not None:
            return iter([(0, u / self.scale)])
        return ((k, u / self.scale) for k, u in self._by_factoring(targets, ridges))

    def _by_iterating(self, target: Array, noise_var: float) -> Array | None:
        u = by_refinement(self.B, target, noise_var)
        return in_full_precision(self.B, target, noise_var) if u is None else u

    def _by_factoring(
        self, targets: Sequence[Array], noise_vars: Sequence[float]
    ) -> Iterator[tuple[int, Array]]:
        by_rows = sorted(range(len(targets)), key=lambda k: targets[k].size)
        tall = [k for k in by_rows if targets[k].size >= self.B.shape[1]]
        wide = by_rows[: len(by_rows) - len(tall)]

        # B^T B grows by rows from one rate to the next, and serves every noise level.
        gram, rows = np.zeros((self.B.shape[1] if tall else 0,) * 2, order="F"), 0
        for k in tall:
            B = self.B[: targets[k].size]
            if len(B) > rows:
                gram = blas.dsyrk(1.0, B[rows:].T, beta=1.0, c=gram, lower=True, overwrite_c=True)
                rows = len(B)
            factor = _cholesky(gram, noise_vars[k])
            if factor is None:
                yield k, _by_svd(B, targets[k], noise_vars[k])
            else:
                yield k, lapack.dpotrs(factor, blas.dgemv(1.0, B.T, targets[k]), lower=True)[0]

        # The factor of B B^T holds the factor for every lower rate in its corner.
        if wide:
            gram = blas.dsyrk(1.0, self.B[: targets[wide[-1]].size].T, trans=True, lower=True)
        for noise_var in {noise_vars[k] for k in wide}:
            factor = _cholesky(gram, noise_var)
            for k in (k for k in wide if noise_vars[k] == noise_var):
                B = self.B[: targets[k].size]
                if factor is None:
                    yield k, _by_svd(B, targets[k], noise_var)
                    continue
                padded = np.concatenate([targets[k], np.zeros(len(factor) - len(B))])
                half = blas.dtrsv(factor, padded, lower=True)
                half[len(B) :] = 0
                dual = blas.dtrsv(factor, half, lower=True, trans=True)[: len(B)]
                yield k, blas.dgemv(1.0, B.T, dual)


def _gathered(A: Array, columns: Array) -> Array:
    B = np.empty((len(A), columns.size))
    # BLAS comes next, and changing from Numba's threads to its own can cost milliseconds.
    work = B.size / _GATHERED_PER_MICROSECOND if B.size >= _WORTH_THREADS else 0
    gather_columns(A, columns, B, microseconds=work)
    return B


def _cholesky(gram: Array, noise_var: float) -> Array | None:
    """The lower factor of `gram + noise_var I`, or None if it is too near singular to trust."""
    shifted, trace = gram.copy(order="F"), gram.diagonal().sum()
    shifted.T.reshape(-1)[:: len(gram) + 1] += noise_var
    factor, failed = lapack.dpotrf(shifted, lower=True, overwrite_a=True, clean=False)
    if failed:
        return None
    if noise_var * _WORST_CONDITION > trace:
        return factor
    reciprocal_condition, _ = lapack.dpocon(factor, gram.diagonal().max(), uplo="L")
    return factor if reciprocal_condition * _WORST_CONDITION > 1 else None


def _by_svd(B: Array, target: Array, noise_var: float) -> Array:
    left, singular, right = linalg.svd(B, full_matrices=False, check_finite=False)
    kept = singular > singular[0] * max(B.shape) * np.finfo(float).eps
    gains = singular[kept] / (singular[kept] ** 2 + noise_var)
    return (gains * (target @ left[:, kept])) @ right[kept]


def iterative_ridge(
    A: Any, columns: Array, deviations: Array, target: Array, noise_var: float
) -> tuple[Array, int, bool]:
    from scipy.sparse.linalg import LinearOperator, lsqr

    from csbench.linear.operator import Operator

    def forward(u: Array) -> Array:
        x = np.zeros(A.shape[1])
        x[columns] = deviations * u
        return A @ x

    def backward(z: Array) -> Array:
        return deviations * back_project(A, z)[columns]

    B = LinearOperator((target.size, columns.size), forward, backward, dtype=float)
    limit = 1000 + 20 * min(B.shape)
    options = {"atol": TOLERANCE, "btol": TOLERANCE, "conlim": 0, "iter_lim": limit}
    # Its norms would wake BLAS's threads, which then slow our own operators down.
    with one_blas_thread() if isinstance(A, Operator) else nullcontext():
        u, reason, iterations, *_ = lsqr(B, target, damp=np.sqrt(noise_var), **options)
    return u, iterations, reason < 6
