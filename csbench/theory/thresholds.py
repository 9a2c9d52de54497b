"""The rates that separate the regions, and the cusp at which they meet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.base import Prior, checked_prior
from csbench.theory.curve import Curve, Turns
from csbench.theory.points import flatten, shaped
from csbench.theory.replica import regions_curve
from csbench.theory.roots import find_root
from csbench.theory.system import System


@dataclass(frozen=True)
class Thresholds:
    """Rates, in increasing order for a sparse prior. The last three are NaN where absent."""

    robust: Any
    """Above it the MMSE vanishes with the noise."""
    consistency: Any
    """Above it a second stable fixed point exists."""
    low_noise: Any
    """Above it the best fixed point gives the MMSE."""
    bp: Any
    """Above it BP reaches that fixed point too."""


@dataclass(frozen=True)
class Cusp:
    """Where the consistency, low-noise and BP thresholds meet. NaN for a prior without them."""

    rate: float
    noise_var: float
    gamma_db: float
    snr: float
    """The SNR of the equivalent scalar channel there."""


def thresholds(
    prior: Prior, noise_var: Any, matrix: Any = "gaussian", channel: Any = "gaussian"
) -> Thresholds:
    """The thresholds at each noise variance, for a matrix and a channel named as in `replica`."""
    shape, (noise_var,) = flatten(noise_var=noise_var)
    system = System.of(prior, matrix, channel)
    consistency, low_noise, bp = np.full((3, noise_var.size), np.nan)
    if not prior.has_long_blocks and (turns := system.curve().turns(noise_var)).u.size:
        bp, consistency = np.fmax.reduce(turns.rate, axis=1), np.fmin.reduce(turns.rate, axis=1)
        folded = ~np.isnan(bp)
        turns = Turns(turns.u[folded], turns.rate[folded])
        low_noise[folded] = _low_noise_rate(system.curve(), noise_var[folded], turns)
    if system.matrix.borrows_bound:  # in the limit of many long blocks
        bp = low_noise
    robust = np.full(noise_var.size, system.robust_rate)
    return Thresholds(*(shaped(rates, shape) for rates in (robust, consistency, low_noise, bp)))


def _low_noise_rate(curve: Curve, noise_var: Array, turns: Turns) -> Array:
    """The rate at which the last root's free energy falls to that of its best rival."""
    last_turn = (~np.isnan(turns.u)).sum(axis=1) - 1
    low = turns.rate[np.arange(noise_var.size), last_turn]
    high = np.fmax.reduce(turns.rate, axis=1)
    if curve.exact_recovery_wins:
        high = np.where(noise_var > 0, high, np.clip(curve.exact_rate, low, high))
    undecided = np.flatnonzero(high > low)

    def advantage(log_rate: Array, which: Array) -> Array:
        cell = undecided[which]
        rate, noise = np.exp(log_rate), noise_var[cell]
        roots = curve.roots(rate, noise, Turns(turns.u[cell], turns.rate[cell]))
        energy = curve.free_energy(roots, rate, noise)
        last = np.arange(cell.size), (last_turn[cell] + 1) // 2
        own = energy[last]
        energy[last] = np.inf
        return energy.min(axis=1) - own

    high[undecided] = np.exp(find_root(advantage, *np.log([low[undecided], high[undecided]])))
    return high


def cusp(prior: Prior) -> Cusp:
    """The point of most noise at which Tanaka's equation has more than one root."""
    curve = regions_curve(checked_prior(prior))
    if curve is None or not curve.cusp_u.size:
        return Cusp(np.nan, np.nan, np.nan, np.nan)
    highest = [curve.cusp_noise_var.argmax()]
    u, noise_var = curve.cusp_u[highest], curve.cusp_noise_var[highest]
    values = curve.rate(u, noise_var), noise_var, -10 * np.log10(noise_var), np.exp(u)
    return Cusp(*(value.item() for value in values))
