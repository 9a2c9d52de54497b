"""Estimators that are exact when each entry is Gaussian with a known mean and variance."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from csbench.algorithms.products.base import back_project
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.machine import require_memory
from csbench.model.problem import Problem

# The normal equations lose twice as many digits as the problem itself. Past this, use an SVD.
_WORST_CONDITION = 1e9


@register("lmmse", batched=True)
def lmmse(problems: Sequence[Problem]) -> list[Estimate]:
    """The best linear estimator, which knows only the prior's mean and variance."""
    marginal, n = required(problems, "prior", "lmmse needs")[0].marginal, problems[0].n
    noise_vars = required(problems, "noise_var", "lmmse needs")
    means, variances = np.full(n, marginal.mean), np.full(n, marginal.variance)
    return _posterior_means(problems, means, variances, noise_vars)


@register("genie", needs="support", batched=True)
def genie(problems: Sequence[Problem]) -> list[Estimate]:
    """The MMSE estimator that is told the support, or each entry's mixture component.

    With no prior or no noise level, it is least squares on the support.
    """
    first, reason = problems[0], "the genie must be told"
    if first.prior is None or first.noise_var is None:
        support = required(problems, "support", reason)[0]
        return _posterior_means(problems, np.zeros(first.n), 1.0 * support, [0.0] * len(problems))
    means, variances = (
        np.array(first.prior.marginal.means),
        np.array(first.prior.marginal.variances),
    )
    components = first.components
    if components is None:
        active = first.prior.marginal.support(np.arange(means.size))
        if active.sum() > 1 or (~active).sum() > 1:
            raise NotApplicable(
                "The support does not tell this prior's components apart. Give them."
            )
        components = np.where(
            required(problems, "support", reason)[0], active.argmax(), active.argmin()
        )
    noise_vars = required(problems, "noise_var", "the genie needs")
    return _posterior_means(problems, means[components], variances[components], noise_vars)


def _posterior_means(
    problems: Sequence[Problem], means: Array, variances: Array, noise_vars: Sequence[float]
) -> list[Estimate]:
    """With `x = means + deviations u` and B the scaled columns, u is a ridge regression."""
    columns = np.flatnonzero(variances)
    deviations = np.sqrt(variances[columns])
    A = max((problem.A for problem in problems), key=lambda matrix: matrix.shape[0])
    shift = A @ means if means.any() else np.zeros(A.shape[0])
    targets = [problem.y - shift[: problem.m] for problem in problems]
    x = np.tile(means, (len(problems), 1))
    iterations: list[int | None] = [None] * len(problems)
    converged = [True] * len(problems)
    if columns.size and isinstance(A, np.ndarray):
        for k, u in _StoredRidge(A, columns, deviations).solve(targets, noise_vars):
            x[k, columns] += deviations * u
    elif columns.size:
        for k, problem in enumerate(problems):
            u, iterations[k], converged[k] = _iterative_ridge(
                problem.A, columns, deviations, targets[k], noise_vars[k]
            )
            x[k, columns] += deviations * u
    return [Estimate(*answer) for answer in zip(x, iterations, converged, strict=True)]


class _StoredRidge:
    """Ridge regressions on the first rows of B, through the smaller of its two Gram matrices.

    All products go through SciPy's BLAS: NumPy's has a thread pool of its own, and the two fight.
    """

    def __init__(self, A: Array, columns: Array, deviations: Array) -> None:
        m, width = A.shape[0], columns.size
        require_memory(8 * (m * width + 2 * min(m, width) ** 2), f"A {m} x {width} regression")
        self.B = (A if width == A.shape[1] else np.take(A, columns, axis=1)) * deviations

    def solve(
        self, targets: Sequence[Array], noise_vars: Sequence[float]
    ) -> Iterator[tuple[int, Array]]:
        """Each problem's index and solution."""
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
                half = blas.dtrsv(factor, np.pad(targets[k], (0, len(factor) - len(B))), lower=True)
                half[len(B) :] = 0
                dual = blas.dtrsv(factor, half, lower=True, trans=True)[: len(B)]
                yield k, blas.dgemv(1.0, B.T, dual)


def _cholesky(gram: Array, noise_var: float) -> Array | None:
    """The lower factor of `gram + noise_var I`, or None if it is too near singular to trust."""
    shifted, trace = gram.copy(order="F"), np.trace(gram)
    np.fill_diagonal(shifted, gram.diagonal() + noise_var)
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


def _iterative_ridge(
    A: Any, columns: Array, deviations: Array, target: Array, noise_var: float
) -> tuple[Array, int, bool]:
    from scipy.sparse.linalg import LinearOperator, lsqr

    def forward(u: Array) -> Array:
        x = np.zeros(A.shape[1])
        x[columns] = deviations * u
        return A @ x

    def backward(z: Array) -> Array:
        return deviations * back_project(A, z)[columns]

    B = LinearOperator((target.size, columns.size), forward, backward, dtype=float)
    limit = 1000 + 20 * min(B.shape)
    u, reason, iterations, *_ = lsqr(
        B, target, damp=np.sqrt(noise_var), atol=1e-12, btol=1e-12, conlim=0, iter_lim=limit
    )
    return u, iterations, reason < 6
