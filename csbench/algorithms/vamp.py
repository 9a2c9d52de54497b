"""Vector AMP (Rangan, Schniter and Fletcher), for matrices of any spectrum.

It alternates the prior's denoiser with the exact linear estimator. Each passes on only what the
other did not tell it: with `r` its input, `x` its estimate and `alpha` the mean derivative,

    r' = (x - alpha r) / (1 - alpha),    variance' = variance alpha / (1 - alpha)
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from csbench.algorithms.linear_step import LinearStep, linear_step
from csbench.algorithms.registry import register, required
from csbench.errors import positive, whole_number
from csbench.kernels.arrays import Array
from csbench.linear.maps import entries_of, has_entries
from csbench.machine import require_memory
from csbench.model.estimate import Estimate
from csbench.model.priors.base import Prior
from csbench.model.problem import Problem

_RESOLUTION = 1e-26  # of the prior's variance
_MOST_ALPHA = 0.99
_FIRST_DAMPING, _LEAST_DAMPING = 0.9, 0.2
_PATIENCE = 10
_FEWEST_ROWS = 16  # with fewer, the columns' norms differ by chance
_UNEVEN = 2.5  # the ratio of the columns' norms at the ninth decile and the first


class _Iterate(NamedTuple):
    """An estimate, and what the denoiser made it from."""

    x: Array
    r: Array
    snr: float


@register("vamp", batched=True)
def vamp(problems: Sequence[Problem], *, tol: float = 1e-5, max_iter: int = 1000) -> list[Estimate]:
    """Vector AMP, which stays optimal on ill-conditioned matrices, at the cost of a decomposition.

    It has converged when the mean squared step is under `tol` times the posterior variance.
    """
    tol, max_iter = positive("tol", tol), whole_number("max_iter", max_iter)
    prior = required(problems, "prior", "vamp needs")[0]
    prior.require_denoiser()
    required(problems, "noise_var", "vamp needs")
    found: dict[int, Estimate] = {}
    for _, group in groupby(sorted(problems, key=lambda p: p.m), key=lambda p: p.m):
        alike = list(group)
        least_noise = min(problem.noise_var or 0.0 for problem in alike)
        A = alike[0].A
        A, units = _with_even_columns(entries_of(A) if has_entries(A) else A)
        step = linear_step(A, least_noise / prior.variance)
        for problem in alike:
            found[id(problem)] = _iterate(problem, prior, step, units, tol, max_iter)
    return [found[id(problem)] for problem in problems]


def _deciles(norms: Array) -> tuple[float, float]:
    """The first and the ninth, among the norms that are not zero."""
    seen = np.sort(norms[norms > 0])
    return (seen[seen.size // 10], seen[-1 - seen.size // 10]) if seen.size else (0.0, 0.0)


def _with_even_columns(A: Any) -> tuple[Any, Array | None]:
    """`A / units` and the units, if the columns differ too much for one variance to suit all."""
    if not isinstance(A, np.ndarray) or len(A) < _FEWEST_ROWS:
        return A, None
    low, high = _deciles(np.sqrt(np.einsum("ij,ij->j", A, A, dtype=float)))
    if high <= _UNEVEN * low:
        return A, None
    # Again with rows of one norm, in case a few large rows were the cause.
    weights = 1 / (np.einsum("ij,ij->i", A, A, dtype=float) + 1e-300)
    norms = np.sqrt(np.einsum("ij,ij,i->j", A, A, weights, dtype=float))
    low, high = _deciles(norms)
    if high <= _UNEVEN * low:
        return A, None
    require_memory(8 * A.size, "A copy of the matrix with even columns")
    # A few outlying columns do no harm as they are, and as units they would set every variance.
    units = np.clip(norms, low / _UNEVEN, high * _UNEVEN) / math.sqrt(low * high)
    return A / units, units


def _denoiser_in_units(prior: Prior, units: Array | None, *arrays: Array) -> Callable[[], None]:
    """`Prior.denoiser` for `units * x`."""
    if units is None:
        return prior.denoiser(*arrays)
    r, snr, mean, variance = arrays
    own_r, own_snr = np.empty((2, *r.shape))
    denoise_x = prior.denoiser(own_r, own_snr, mean, variance)

    def denoise() -> None:
        own_r[:], own_snr[:] = r / units, snr * units**2
        denoise_x()
        mean[:], variance[:] = mean * units, variance * units**2

    return denoise


def _ignores_signal(problem: Problem, prior: Prior, linear: LinearStep) -> bool:
    """Whether y holds more than noise in directions that even the SVD could not resolve."""
    assert problem.noise_var is not None
    lost = linear.unresolved(problem.noise_var / prior.variance)
    if not lost.any():
        return False
    # The median, since a few large measurements are what hides the others.
    rounding = 100 * _RESOLUTION * np.median(problem.y**2)
    return bool(np.mean(linear.rotate(problem.y)[lost] ** 2) > 25 * problem.noise_var + rounding)


def _iterate(
    problem: Problem,
    prior: Prior,
    linear: LinearStep,
    units: Array | None,
    tol: float,
    max_iter: int,
) -> Estimate:
    """The iterates are those of `units * x`."""
    scale = 1.0 if units is None else units
    floor = _RESOLUTION * prior.variance
    x, r, mean = np.full((3, 1, problem.n), prior.mean)
    snr, variance = np.zeros((2, 1, problem.n))
    x *= scale
    belief, belief_var = x[0].copy(), prior.variance * float(np.mean(scale**2))
    noisy_var, damping, stalled = 0.0, 1.0, 0
    least_step = least_var = least_misfit = math.inf
    denoise = _denoiser_in_units(prior, units, r, snr, mean, variance)

    def latest() -> _Iterate:
        return _Iterate(x[0].copy(), r[0].copy(), snr[0, 0])

    def estimate(kept: _Iterate, iterations: int, converged: bool) -> Estimate:
        support = prior.support_probability(kept.r / scale, kept.snr * scale**2)
        return Estimate(kept.x / scale, iterations, converged, support=support)

    best = latest()
    for iteration in range(1, max_iter + 1):
        correction, error_var, misfit = linear.correct(problem, belief, belief_var)
        if not (math.isfinite(misfit) and error_var < math.inf):
            return estimate(best, iteration, converged=error_var == math.inf)
        if misfit < least_misfit:
            least_misfit, best = misfit, latest()
        r += damping * (belief + correction - r)
        noisy_var = max((damping * error_var**0.5 + (1 - damping) * noisy_var**0.5) ** 2, floor)
        snr.fill(1 / noisy_var)
        denoise()
        posterior_var, step = float(variance.mean()), float(np.square(mean - x).mean())
        x[:] = mean
        if iteration > 1 and step <= (tol * posterior_var + floor) * damping**2:
            return estimate(latest(), iteration, not _ignores_signal(problem, prior, linear))

        alpha = min(posterior_var / noisy_var, _MOST_ALPHA)
        belief = (x[0] - alpha * r[0]) / (1 - alpha)
        belief_var = max(noisy_var * alpha / (1 - alpha), floor)
        damping, stalled = min(damping, _FIRST_DAMPING), stalled + 1
        if step < 0.7 * least_step or posterior_var < 0.99 * least_var:
            stalled, least_step, least_var = 0, step, min(posterior_var, least_var)
        elif stalled >= _PATIENCE:
            stalled, least_step, damping = 0, step, max(0.8 * damping, _LEAST_DAMPING)
    return estimate(latest() if misfit <= 2 * least_misfit else best, max_iter, converged=False)
