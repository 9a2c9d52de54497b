"""Vector AMP (Rangan, Schniter and Fletcher), for matrices of any spectrum.

It alternates the prior's denoiser with the exact linear estimator. Each passes on only what the
other did not tell it: with `r` its input, `x` its estimate and `alpha` the mean derivative,

    r' = (x - alpha r) / (1 - alpha),    variance' = variance alpha / (1 - alpha)
"""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from csbench.algorithms.linear_step import LinearStep, linear_step
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import positive, whole_number
from csbench.model.priors import Prior
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the prior's variance
_MOST_ALPHA = 0.99
_FIRST_DAMPING, _LEAST_DAMPING = 0.9, 0.2
_PATIENCE = 10


@register("vamp", batched=True)
def vamp(problems: Sequence[Problem], *, tol: float = 1e-5, max_iter: int = 1000) -> list[Estimate]:
    """Vector AMP, which stays optimal on ill-conditioned matrices, at the cost of a decomposition.

    It has converged when the mean squared step is under `tol` times the posterior variance.
    """
    tol, max_iter = positive("tol", tol), whole_number("max_iter", max_iter)
    prior = required(problems, "prior", "vamp needs")[0]
    required(problems, "noise_var", "vamp needs")
    found: dict[int, Estimate] = {}
    for _, group in groupby(sorted(problems, key=lambda p: p.m), key=lambda p: p.m):
        alike = list(group)
        step = linear_step(alike[0].A)
        found |= {id(problem): _iterate(problem, prior, step, tol, max_iter) for problem in alike}
    return [found[id(problem)] for problem in problems]


def _iterate(
    problem: Problem, prior: Prior, linear: LinearStep, tol: float, max_iter: int
) -> Estimate:
    n, marginal = problem.n, prior.marginal
    floor = _RESOLUTION * marginal.variance
    x, r, snr, mean, variance = np.full((5, 1, n), marginal.mean)
    belief, belief_var = x[0].copy(), marginal.variance
    noisy_var, damping, stalled = 0.0, 1.0, 0
    least_step = least_var = least_misfit = math.inf
    best, denoise = belief, prior.denoiser(r, snr, mean, variance)
    for iteration in range(1, max_iter + 1):
        correction, error_var, misfit = linear.correct(problem, belief, belief_var)
        if not (math.isfinite(misfit) and error_var < math.inf):
            return Estimate(best, iteration, converged=error_var == math.inf)
        if misfit < least_misfit:
            least_misfit, best = misfit, x[0].copy()
        r += damping * (belief + correction - r)
        noisy_var = max((damping * error_var**0.5 + (1 - damping) * noisy_var**0.5) ** 2, floor)
        snr.fill(1 / noisy_var)
        denoise()
        posterior_var, step = float(variance.mean()), float(np.square(mean - x).mean())
        x[:] = mean
        if iteration > 1 and step <= (tol * posterior_var + floor) * damping**2:
            return Estimate(x[0], iteration)

        alpha = min(posterior_var / noisy_var, _MOST_ALPHA)
        belief = (x[0] - alpha * r[0]) / (1 - alpha)
        belief_var = max(noisy_var * alpha / (1 - alpha), floor)
        damping, stalled = min(damping, _FIRST_DAMPING), stalled + 1
        if step < 0.7 * least_step or posterior_var < 0.99 * least_var:
            stalled, least_step, least_var = 0, step, min(posterior_var, least_var)
        elif stalled >= _PATIENCE:
            stalled, least_step, damping = 0, step, max(0.8 * damping, _LEAST_DAMPING)
    return Estimate(x[0] if misfit <= 2 * least_misfit else best, max_iter, converged=False)
