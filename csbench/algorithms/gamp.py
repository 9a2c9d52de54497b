"""Sum-product GAMP. The update rules are in `kernels.gamp`."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.products import products_of
from csbench.algorithms.registry import Estimate, register, required
from csbench.errors import positive, whole_number
from csbench.kernels import gamp as rules
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the measurements' power
_RESTART_DAMPING = 0.3
_MOST_RESTARTS = 3


@register("gamp", aliases=["bp"], batched=True)
def gamp(problems: Sequence[Problem], *, tol: float = 1e-5, max_iter: int = 1000) -> list[Estimate]:
    """Belief propagation by sum-product GAMP, damped as needed.

    It has converged when the mean squared step is under `tol` times the posterior variance.
    """
    tol, max_iter = positive("tol", tol), whole_number("max_iter", max_iter)
    prior = required(problems, "prior", "gamp needs")[0]
    noise_vars = required(problems, "noise_var", "gamp needs")
    products = products_of(problems)
    sweeper, energy = products.sweeper(), products.energy
    count, n = len(problems), products.n

    start = np.zeros(count, rules.STATE)
    start["rows"], start["band"], start["noise_var"] = products.rows, products.band, noise_vars
    row_energy = energy.sum(axis=1)[products.band] / products.rows
    y_power = (products.y**2).sum(axis=1) / products.rows
    start["V"] = prior.marginal.variance * row_energy
    start["start_level"] = np.maximum(prior.marginal.power * row_energy + noise_vars, y_power)
    start["floor"] = np.maximum(_RESOLUTION * (start["V"] + y_power), 1e-200)
    start["damping"] = 1
    for name in ("least_z_power", "step", "reference_step", "reference_V"):
        start[name] = np.inf

    states, allowance = start.copy(), np.full(count, np.inf)
    x, vectors = np.full((count, n), prior.marginal.mean), np.zeros((count, 4, n))
    back, r, snr, mean, variance = np.empty((5, count, n))
    z, s = np.zeros((2, *products.y.shape))
    outcomes, restarts = np.zeros((2, count), np.int64)

    live = products.tallest_first
    while live.size and (left := max_iter - states["iterations"][live[0]]):
        size, work = live.size, 0.002 * n * (live.size - 1)
        denoised = r[:size], snr[:size], mean[:size], variance[:size]
        before = states, live, energy, x, z, back, s, vectors, r, snr
        after = states, live, energy, tol, mean, variance, s, vectors, x, z, allowance, outcomes
        for _ in range(left):
            sweeper.sweep(x, z, live, back, allowance)
            rules.before_denoising(*before, microseconds=work)
            prior.denoise_into(*denoised)
            rules.after_denoising(*after, microseconds=work)
            if np.count_nonzero(outcomes) > count - size:
                break
        for k in np.flatnonzero((outcomes == rules.DIVERGED) & (restarts < _MOST_RESTARTS)):
            restarts[k] += 1
            start["damping"][k] = _RESTART_DAMPING ** restarts[k]
            for kept in ("least_z_power", "iterations"):
                start[kept][k] = states[kept][k]
            states[k], x[k], outcomes[k] = start[k], prior.marginal.mean, rules.RUNNING
            z[k] = s[k] = vectors[k, : rules.BEST_X] = allowance[k] = 0
        live = live[outcomes[live] == rules.RUNNING]

    # Short of convergence, the last iterate is kept only if it fits about as well as the best.
    converged = outcomes == rules.CONVERGED
    lost = ~converged & ((restarts > 0) | (states["z_power"] > 2 * states["least_z_power"]))
    x[lost] = vectors[lost, rules.BEST_X]
    return [Estimate(*answer) for answer in zip(x, states["iterations"], converged, strict=True)]
