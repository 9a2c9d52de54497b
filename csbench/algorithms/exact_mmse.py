"""The Bayes-optimal estimator at finite size: the posterior mean over all support patterns.

Write `x = background + sqrt(active_var - inactive_var) u`, where the background has the inactive
variance everywhere and u is standard normal on the active blocks. The background then counts as
noise. Whitening by it leaves the problem that `pattern_search` solves.
"""

import math
from dataclasses import dataclass

import numpy as np

from csbench.algorithms import pattern_search
from csbench.algorithms.blas_threads import one_blas_thread
from csbench.algorithms.registry import register, required
from csbench.errors import NotApplicable
from csbench.kernels import whiten
from csbench.kernels.arrays import Array
from csbench.kernels.elimination import work_space
from csbench.linear.maps import entries_of
from csbench.model.estimate import Estimate
from csbench.model.priors.base import Prior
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
    minus_gram, field = _whiten(problem, noise_var, model)
    spread, background = model.active_var - model.inactive_var, model.inactive_var
    found = pattern_search.posterior(
        minus_gram, -spread, math.sqrt(spread) * field, model.block_length, model.log_priors
    )

    # Given u, x is Gaussian with a mean that is linear in u.
    columns = found.columns
    response = minus_gram[columns]
    for row, column in zip(response, columns, strict=True):
        row[:column] = minus_gram[:column, column]
    response *= background
    response[np.arange(columns.size), columns] += 1
    with one_blas_thread():
        shift, spread_out = found.mean @ response, found.covariance @ response
    x = background * field + math.sqrt(spread) * shift
    variance = background * np.maximum(1 + background * minus_gram.diagonal(), 0)
    variance += spread * np.einsum("ij,ij->j", spread_out, response)
    details = {"block_probabilities": found.block_probabilities, "posterior_variance": variance}
    # Two components of one variance are both active.
    chances = found.block_probabilities if spread else np.ones_like(found.block_probabilities)
    return Estimate(x, details=details, support=np.repeat(chances, model.block_length))


def _model(prior: Prior, n: int) -> _Model:
    log_priors, length = prior.log_pattern_priors(n), prior.entries_per_block(n)
    if log_priors is None:
        raise NotApplicable(
            "exact-mmse needs a built-in prior of two zero-mean Gaussian components. Use gamp."
        )
    blocks, most = n // length, log_priors.size - 1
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
    inactive_var, active_var = sorted(prior.marginal.variances)
    return _Model(inactive_var, active_var, length, log_priors)


def _whiten(problem: Problem, noise_var: float, model: _Model) -> tuple[Array, Array]:
    """The upper triangle of `-A^T C^-1 A`, and `A^T C^-1 y`, with C the background's covariance.

    Both are in the Schur complement of C in the symmetric matrix whose top rows are `[C, A, y]`.
    """
    A, (m, n) = entries_of(problem.A, "exact-mmse"), problem.A.shape
    power = model.active_var * np.einsum("ij,ij", A, A, dtype=float) / m
    deviation = math.sqrt(max(noise_var, _LEAST_NOISE * power)) or 1.0
    is_white = model.inactive_var == 0
    first = 0 if is_white else m  # the first column of A
    size = first + n + 1
    work = work_space(size + is_white * m, size)
    top = work[size:] if is_white else work[:m]
    np.divide(A, deviation, out=top[:, first : size - 1], dtype=float)
    top[:, size - 1] = problem.y / deviation

    def subtract_gram(factor: int, depth: int, start: int, stop: int) -> None:
        work_needed = depth * (stop - start) ** 2 / pattern_search.OPERATIONS_PER_MICROSECOND
        whiten.subtract_gram(work, factor, depth, start, stop, microseconds=work_needed)

    if not is_white:
        # The rows below are free for now, so A^T is laid there to form C.
        work[m : m + n, :m] = top[:, m : m + n].T
        for row in range(0, n, whiten.DEPTH):
            subtract_gram(m + row, min(whiten.DEPTH, n - row), 0, m)
        top[:, :m] *= -model.inactive_var
        top[np.diag_indices(m)] += 1
    for row in range(0, m, whiten.DEPTH):
        depth = min(whiten.DEPTH, m - row)
        if is_white:
            subtract_gram(size + row, depth, 0, size)
        else:
            whiten.factor_in_place(work, row, depth, size)
            subtract_gram(row, depth, row + depth, size)
    complement = work[first : first + n, first:size]
    return complement[:, :n], -complement[:, n]
