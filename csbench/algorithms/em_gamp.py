"""GAMP that is told nothing, and learns a prior and the noise level as it goes.

The prior is a point mass at zero, a few zero-mean Gaussians for heavy tails, and a pair with means
of their own. One EM step follows each iteration, as in Vila and Schniter's EM-GM-AMP. The noise is
what the residual shows beyond the posterior variance, which is EM's fixed point for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from csbench.algorithms import gamp_solver
from csbench.algorithms.gamp_solver import Beliefs
from csbench.algorithms.registry import register
from csbench.kernels.arrays import Array
from csbench.kernels.denoise import chance_of_components
from csbench.linear.products import Products
from csbench.model.estimate import Estimate
from csbench.model.priors.learning import LearnedMixture
from csbench.model.problem import Problem

# The components other than zero, for non-zeros of unit power: weights, means and variances.
_SHAPE = np.array([[0.5, 0.25, 0.25], [0.0, -0.8, 0.8], [1.6, 0.3, 0.3]])
_MOST_ACTIVE = 0.5
_OUTLYING = 100  # a column's energy over the median one's


def _signal_power(y: Array, products: Products) -> float:
    """A first guess at the mean of x^2, which errs upwards if a few columns are far the largest.

    Their entries of x may well be zero. EM narrows a prior that is too wide, but it takes the
    whole signal for noise if the prior is too narrow.
    """
    energy = products.energy[0]
    if energy.max() > _OUTLYING * energy.min():
        energy = np.minimum(energy, _OUTLYING * np.median(energy[energy > 0]))
    return float(np.square(y).sum() / (energy.sum() or y.size))


@register("em-gamp", needs="nothing")
def em_gamp(problem: Problem, *, tol: float = 1e-4, max_iter: int | None = None) -> Estimate:
    """Blind GAMP, which learns a Gaussian-mixture prior and the noise level.

    `details` has what it learned: `weights`, `means`, `variances` and `noise_var`.
    """
    learned: list[LearnedMixture] = []

    def beliefs(own: Sequence[Problem], products: Products) -> Beliefs:
        power = _signal_power(own[0].y, products)
        active = min(0.4 * problem.m / problem.n, _MOST_ACTIVE)
        weights, means, variances = _SHAPE
        scale = power / (active * weights @ (means**2 + variances))
        start = (
            [1 - active, *(active * weights)],
            [0, *(scale**0.5 * means)],
            [0, *(scale * variances)],
        )

        def denoiser(*arrays: Array) -> Callable[[], None]:
            learned.append(LearnedMixture(*map(np.array, start)))
            return partial(learned[-1].denoise_into, *arrays)

        def support_probability(r: Array, snr: Array) -> Array:
            table = learned[-1].table
            return chance_of_components(table, np.arange(table.shape[1]) > 0, r, snr)

        return Beliefs(0.0, power, denoiser, None, support_probability)

    linear = Problem.trusted(A=problem.A, y=problem.y)
    (estimate,) = gamp_solver.solve([linear], beliefs, tol, max_iter)
    found = dict(
        zip(("weights", "means", "variances"), learned[-1].table[:3].tolist(), strict=True)
    )
    return replace(estimate, details={**found, **estimate.details})
