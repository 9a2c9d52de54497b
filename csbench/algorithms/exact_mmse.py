"""The Bayes-optimal estimator at finite size: the posterior mean over all support patterns.

Write `x = background + sqrt(active_var - inactive_var) u`, where the background has the inactive
variance everywhere and u is standard normal on the active blocks. The background then counts as
noise. Whitening by it leaves the problem that `pattern_search` solves.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import xlogy

from csbench.algorithms import pattern_search
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.machine import require_memory
from csbench.model.block_priors import KBlockSparse
from csbench.model.priors import Prior
from csbench.model.problem import Problem

MAX_PATTERNS = 2**25
MAX_OPERATIONS = 2e12
_LEAST_NOISE = 1e-12  # of the measurements' power: below it, rounding would pick the pattern


@dataclass(frozen=True)
class _Model:
    inactive_var: float
    active_var: float
    block_length: int
    log_priors: Array  # of one pattern with 0, 1, 2, ... active blocks


@register("exact-mmse")
def exact_mmse(problem: Problem) -> Estimate:
    """The exact posterior mean, summed over every support pattern. For few blocks or small N.

    `details` has each block's posterior probability and each entry's posterior variance.
    """
    (prior,), (noise_var,) = (
        required([problem], name, "exact-mmse needs") for name in ("prior", "noise_var")
    )
    model = _model(prior, problem.n)
    if not isinstance(problem.A, np.ndarray):
        raise NotApplicable("exact-mmse needs the matrix's entries, and A is an operator.")
    gram, field = _whiten(problem, noise_var, model)

    spread, background = model.active_var - model.inactive_var, model.inactive_var
    H = spread * gram
    H[np.diag_indices_from(H)] += 1
    found = pattern_search.posterior(
        H, math.sqrt(spread) * field, model.block_length, model.log_priors
    )

    # Given u, x is Gaussian with a mean that is linear in u.
    columns, entries = found.columns, np.arange(problem.n)
    response = -background * np.where(entries[:, None] < columns, gram[:, columns], gram[columns].T)
    response[columns, np.arange(columns.size)] += 1
    x = background * field + math.sqrt(spread) * np.einsum("ij,j", response, found.mean)
    variance = background * np.maximum(1 - background * gram.diagonal(), 0)
    if columns.size:
        mixed = blas.dgemm(spread, found.covariance.T, response.T).T
        variance += np.einsum("ij,ij->i", mixed, response)
    details = {"block_probabilities": found.block_probabilities, "posterior_variance": variance}
    return Estimate(x, details=details)


def _model(prior: Prior, n: int) -> _Model:
    marginal, length = prior.marginal, prior.entries_per_block(n)
    if len(marginal.weights) != 2 or any(marginal.means):
        raise NotApplicable("exact-mmse needs a prior of two zero-mean components. Use gamp.")
    blocks = n // length
    most = prior.max_active if isinstance(prior, KBlockSparse) else blocks
    if most > 25 or pattern_search.pattern_count(blocks, most) > MAX_PATTERNS:
        raise NotApplicable(
            f"Up to {most} active of {blocks} blocks makes more than the {MAX_PATTERNS:,} support "
            "patterns that exact-mmse will visit. Use gamp."
        )
    if (work := pattern_search.operations(blocks, most, length)) > MAX_OPERATIONS:
        raise NotApplicable(
            f"This problem takes {work:.1e} operations, and exact-mmse stops at "
            f"{MAX_OPERATIONS:.0e}. Use gamp."
        )
    (inactive_var, off), (active_var, on) = sorted(
        zip(marginal.variances, marginal.weights, strict=True)
    )
    if isinstance(prior, KBlockSparse):
        log_priors = prior.log_pattern_weights
    else:
        active = np.arange(blocks + 1)
        log_priors = xlogy(active, on) + xlogy(blocks - active, off)
    return _Model(inactive_var, active_var, length, log_priors)


def _whiten(problem: Problem, noise_var: float, model: _Model) -> tuple[Array, Array]:
    """The upper triangle of `A^T C^-1 A`, and `A^T C^-1 y`, with C the background's covariance."""
    m, n = problem.A.shape
    require_memory(8 * (m + 2 * n) ** 2, f"exact-mmse on a {m} x {n} matrix")
    transposed, y = np.array(problem.A.T, float, order="F"), problem.y
    power = model.active_var * np.einsum("ij,ij", transposed, transposed) / m
    noise_var = max(noise_var, _LEAST_NOISE * power) or 1.0
    if model.inactive_var > 0:
        covariance = blas.dsyrk(model.inactive_var, transposed, trans=True)
        covariance[np.diag_indices(m)] += noise_var
        factor, _ = lapack.dpotrf(covariance, overwrite_a=True, clean=False)
        transposed = blas.dtrsm(1.0, factor, transposed, side=True, overwrite_b=True)
        y, noise_var = blas.dtrsv(factor, y, trans=True), 1.0
    gram = blas.dsyrk(1 / noise_var, transposed, lower=True).T
    return gram, blas.dgemv(1 / noise_var, transposed, y)
