"""Estimators that are exact when each entry is Gaussian with a known mean and variance."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.registry import Estimate, register, required
from csbench.algorithms.ridge import StoredRidge, iterative_ridge
from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.model.problem import Problem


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
    columns = variances.nonzero()[0]
    deviations = np.sqrt(variances[columns])
    A = max((problem.A for problem in problems), key=lambda matrix: matrix.shape[0])
    shift = A @ means if np.count_nonzero(means) else None
    targets = [p.y if shift is None else p.y - shift[: p.m] for p in problems]
    x = [means.copy() for _ in problems]
    iterations: list[int | None] = [None] * len(problems)
    converged = [True] * len(problems)
    if columns.size and isinstance(A, np.ndarray):
        for k, u in StoredRidge(A, columns, deviations).solve(targets, noise_vars):
            x[k][columns] += deviations * u
    elif columns.size:
        for k, problem in enumerate(problems):
            u, iterations[k], converged[k] = iterative_ridge(
                problem.A, columns, deviations, targets[k], noise_vars[k]
            )
            x[k][columns] += deviations * u
    return [Estimate(*answer) for answer in zip(x, iterations, converged, strict=True)]
