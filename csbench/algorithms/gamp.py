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

    states, level = start.copy(), start["start_level"].copy()
    x, vectors = np.full((count, n), prior.marginal.mean), np.zeros((count, 4, n))
    back, r, snr, mean, variance = np.empty((5, count, n))
    z, s = np.zeros((2, *products.y.shape))
    iterations, restarts = np.zeros((2, count), int)

    live = products.tallest_first
    for _ in range(max_iter):
        size, work = live.size, 0.002 * n * (live.size - 1)
        sweeper.sweep(x, z, live, back, level)
        rules.before_denoising(
            states, live, energy, x, z, back, s, vectors, r, snr, microseconds=work
        )
        prior.denoise_into(r[:size], snr[:size], mean[:size], variance[:size])
        rules.after_denoising(
            states, live, energy, tol, mean, variance, s, vectors, x, z, level, microseconds=work
        )
        iterations[live] += 1
        if not states["outcome"][live].any():
            continue
        for k in live[
            (states["outcome"][live] == rules.DIVERGED) & (restarts[live] < _MOST_RESTARTS)
        ]:
            restarts[k] += 1
            start["damping"][k] = _RESTART_DAMPING ** restarts[k]
            start["least_z_power"][k] = states["least_z_power"][k]
            states[k], x[k] = start[k], prior.marginal.mean
            z[k] = s[k] = vectors[k, : rules.BEST_X] = level[k] = 0
        live = live[states["outcome"][live] == rules.RUNNING]
        if not live.size:
            break

    converged = states["outcome"] == rules.CONVERGED
    lost = (states["outcome"] == rules.DIVERGED) | (states["z_power"] > 2 * states["least_z_power"])
    lost = ~converged & (lost | (restarts > 0))
    x[lost] = vectors[lost, rules.BEST_X]
    return [Estimate(*answer) for answer in zip(x, iterations, converged, strict=True)]
