"""Estimators that are exact when each entry is Gaussian with a known mean and variance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csbench.algorithms.registry import register, required
from csbench.algorithms.ridge import StoredRidge, iterative_ridge
from csbench.algorithms.uneven_ridge import uneven_ridge
from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.model.estimate import Estimate
from csbench.model.priors.mixture import Mixture
from csbench.model.problem import Problem


@register("lmmse", batched=True)
def lmmse(problems: Sequence[Problem]) -> list[Estimate]:
    """The best linear estimator, which knows only the prior's mean and variance."""
    prior, n = required(problems, "prior", "lmmse needs")[0], problems[0].n
    noise_vars = required(problems, "noise_var", "lmmse needs")
    means, variances = np.full(n, prior.mean), np.full(n, prior.variance)
    return _posterior_means(problems, means, variances, noise_vars)


@register("genie", needs="support")
def genie(problem: Problem) -> Estimate:
    """The best linear estimator that is told the support, or each entry's mixture component.

    Told each entry's magnitude, it takes those for deviations, and ignores the prior. Otherwise,
    with no components or no noise level, it is least squares on the support.
    """
    mixture = None if problem.prior is None else problem.prior.components
    if problem.magnitudes is not None:
        support = problem.magnitudes > 0 if problem.support is None else problem.support
        return replace(_given_magnitudes(problem, problem.magnitudes), support=support)
    if mixture is None or problem.noise_var is None:
        support, noise_var = _support(problem), 0.0
        means, variances = np.zeros(problem.n), support.astype(float)
    else:
        components, noise_var = _components(problem, mixture), problem.noise_var
        support = mixture.support(components) if problem.support is None else problem.support
        means, variances = np.array([mixture.means, mixture.variances])[:, components]
    return replace(_posterior_means([problem], means, variances, [noise_var])[0], support=support)


def _given_magnitudes(problem: Problem, magnitudes: Array) -> Estimate:
    noise_var = problem.true_noise_var
    if noise_var is None:
        noise_var = problem.noise_var or 0.0
    if isinstance(problem.A, np.ndarray) or not magnitudes.any():
        return _posterior_means([problem], np.zeros(problem.n), magnitudes**2, [noise_var])[0]
    return Estimate(*uneven_ridge(problem.A, magnitudes, problem.y, noise_var))


def _support(problem: Problem) -> Array:
    return required([problem], "support", "the genie must be told")[0]


def _components(problem: Problem, marginal: Mixture) -> Array:
    if problem.components is not None:
        return problem.components
    active = marginal.support(np.arange(len(marginal.means)))
    if active.sum() > 1 or (~active).sum() > 1:
        raise NotApplicable("The support does not tell this prior's components apart. Give them.")
    return np.where(_support(problem), active.argmax(), active.argmin())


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
