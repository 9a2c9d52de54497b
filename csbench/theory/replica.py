"""The replica MMSE, BP's prediction, and the regions that they define."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior, checked_prior
from csbench.theory.curve import Curve, curve_of
from csbench.theory.points import flatten, shaped
from csbench.theory.system import System

NO_REGION = -1
REGION_MEANINGS = {
    NO_REGION: "this model has no regions",
    0: "too few measurements: the error stays as the noise vanishes",
    1: "the error follows the noise, and BP is optimal",
    2: "the error hardly depends on the noise, and BP is optimal",
    3: "the optimum follows the noise, but BP is stuck far above it",
    4: "noise dominates, and BP is optimal",
}
_REGION_5_TOLERANCE = 0.1


@dataclass(frozen=True)
class _Solution:
    """The fixed points that matter for one mixture, as scalar SNRs and MSEs."""

    best: Array
    first: Array
    mmse: Array
    bp_mse: Array
    count: Array


def _solve(curve: Curve, rate: Array, noise_var: Array) -> _Solution:
    roots = curve.roots(rate, noise_var, curve.turns(noise_var))
    stable = (~np.isnan(roots)).sum(axis=1)
    first = np.fmin.reduce(roots, axis=1)
    best, rivals = first.copy(), np.flatnonzero(stable > 1)
    energy = curve.free_energy(roots[rivals], rate[rivals], noise_var[rivals])
    best[rivals] = roots[rivals, energy.argmin(axis=1)]
    bp_mse = curve.mse(first)
    mmse, better = bp_mse.copy(), best > first
    mmse[better] = curve.mse(best[better])
    return _Solution(best, first, mmse, bp_mse, 2 * stable - 1)


def bp_mse_at_length(system: System, n: int, rate: Array, noise_var: Array) -> Array:
    """State evolution with blocks as long as they are in a signal of length `n`."""
    mse = np.zeros_like(rate)
    for weight, mixture in system.prior.cases_at(n):
        mse += weight * _solve(system.curve(mixture), rate, noise_var).bp_mse
    return mse


def regions_curve(prior: Prior) -> Curve | None:
    """The curve that a prior's regions come from. A few long blocks have none."""
    return None if prior.has_long_blocks else curve_of(prior.channel)


@dataclass(frozen=True)
class Replica:
    """What theory says about a prior at given rates and noise levels, as N grows."""

    mmse: Any
    """The least MSE of any algorithm."""
    bp_mse: Any
    """The MSE that belief propagation reaches: GAMP, or VAMP if the matrix is not i.i.d."""
    region: Any
    """0 (unrobust) to 4, or -1 for a model without regions."""
    n_fixed_points: Any
    _system: System = field(repr=False)
    _rate: Array = field(repr=False)
    _noise_var: Array = field(repr=False)
    _snr: Array = field(repr=False)

    @cached_property
    def genie_mse(self) -> Any:
        """That of the best linear estimator given each entry's component (Tse and Hanly)."""
        mse = np.zeros_like(self._rate)
        for weight, known in self._system.prior.genie_cases:
            if known.continuous_weight > 0:
                mse += weight * _solve(self._system.curve(known), self._rate, self._noise_var).mmse
        return shaped(mse, np.shape(self.mmse))

    @cached_property
    def noise_sensitivity(self) -> Any:
        """The MMSE over the noise variance, and its limit where there is no noise."""
        limit = np.full_like(self._rate, 0 if self._system.is_iid_with_gaussian_noise else np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            for weight, mixture in self._system.prior.cases:
                share = mixture.continuous_weight
                limit += weight * share / np.maximum(self._rate - share, 0)
            ratio = np.where(self._noise_var > 0, np.ravel(self.mmse) / self._noise_var, limit)
        return shaped(ratio, np.shape(self.mmse))

    @cached_property
    def in_region_5(self) -> Any:
        """Whether the MMSE is within 10% of its low-noise form, here and at all lower noise."""
        curve, rate = regions_curve(self._system.prior), self._rate
        inside = np.zeros(rate.size, bool)
        if curve is not None and self._system.is_iid_with_gaussian_noise:
            share = curve.mixture.continuous_weight
            # At a root, the MMSE over `share noise_var / (rate - share)` is a rising function of h.
            beyond = np.minimum(np.searchsorted(curve.u, np.log(self._snr)), curve.u.size - 1)
            exact = np.isinf(self._snr)
            here = np.where(exact, 0.0, self._snr) * np.ravel(self.mmse)
            inside[:] = share > 0
            for extreme in (np.minimum, np.maximum):
                h = extreme(here, extreme.accumulate(curve.h[::-1])[::-1][beyond])
                error = np.abs(h * (rate - share) - share * (rate - h))
                inside &= error <= _REGION_5_TOLERANCE * share * (rate - h)
            inside = (inside | exact) & (rate > share)
        return shaped(inside, np.shape(self.mmse))


def replica(
    prior: Prior, rate: Any, noise_var: Any, matrix: Any = "gaussian", channel: Any = "gaussian"
) -> Replica:
    """The large-system MMSE and BP's MSE. `rate` and `noise_var` broadcast; 0 is no noise.

    The matrix and the channel are named as in an experiment.
    """
    system = System.of(prior, matrix, channel)
    shape, (rate, noise_var) = flatten(rate=rate, noise_var=noise_var)
    system.matrix.check_rate(rate.max(initial=0))
    mmse, bp_mse = np.zeros_like(rate), np.zeros_like(rate)
    for weight, mixture in prior.cases:
        solution = _solve(system.curve(mixture), rate, noise_var)
        mmse += weight * solution.mmse
        bp_mse += weight * solution.bp_mse
    if system.matrix.borrows_bound:  # in the limit of many long blocks
        bp_mse = mmse

    curve = regions_curve(prior)
    if curve is None or not system.is_iid_with_gaussian_noise:
        region = np.full(rate.size, NO_REGION)
    else:
        cusp = np.exp(curve.cusp_u[curve.cusp_noise_var.argmax()]) if curve.cusp_u.size else 0.0
        cases = {
            0: rate <= system.robust_rate,
            3: solution.best > solution.first,
            2: solution.count > 1,
            1: solution.best > cusp,
        }
        region = np.select(list(cases.values()), list(cases), default=4)
    mmse, bp_mse, region, count = (shaped(a, shape) for a in (mmse, bp_mse, region, solution.count))
    return Replica(mmse, bp_mse, region, count, system, rate, noise_var, solution.best)


@dataclass(frozen=True)
class FixedPoint:
    """A solution of Tanaka's equation. The least free energy marks the MMSE."""

    snr: float
    eta: float
    mse: float
    free_energy: float
    stable: bool


def fixed_points(prior: Prior, rate: float, noise_var: float) -> list[FixedPoint]:
    """Every fixed point at one rate and one positive noise variance, from the largest MSE down."""
    shape, point = flatten(rate=rate, noise_var=noise_var)
    curve = regions_curve(checked_prior(prior))
    if shape or noise_var == 0 or curve is None:
        raise InputError(
            "fixed_points takes one rate, one positive noise variance, and a prior of "
            "independent entries or blocks. Use replica for the rest."
        )
    rates, noise_vars = point
    turns = curve.turns(noise_vars)
    roots = np.hstack([curve.roots(rates, noise_vars, turns, stable) for stable in (True, False)])
    s = np.sort(roots[~np.isnan(roots)])
    energy = curve.free_energy(s[None], rates, noise_vars)[0] + rate / 2 * np.log(rate / noise_var)
    columns = np.column_stack([s, s * noise_var / rate, curve.mse(s), energy]).tolist()
    return [FixedPoint(*[*values, index % 2 == 0]) for index, values in enumerate(columns)]
