"""The cells in which a model's large-system MMSE is not its bound."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.cell import Cell
from csbench.model.priors.base import Prior
from csbench.theory.replica import bp_mse_at_length, replica
from csbench.theory.system import System

BEATEN_BY_COUPLING = (
    "At some rates and noise levels a coupled matrix can beat the i.i.d. matrix's MMSE, by "
    "spending its rows on a part of the signal"
)
_SHORT_BLOCKS_DB = 0.5
_UNEVEN_ROWS_DB = 0.05
_EXACT = 1e-14  # of the prior's variance
_RATES = np.geomspace(1e-4, 100, 600)


def assumptions(system: System) -> Iterator[str]:
    """What an answer that is given without an N rests on."""
    yield "a large N, and a signal drawn from the prior, which the estimator knows"
    if system.prior.has_long_blocks:
        yield (
            "blocks so long that the active ones are always found. With short blocks the true "
            "figures can be tens of dB higher; an experiment checks this for its own N"
        )
    if system.matrix.borrows_bound:
        yield "a long chain of long blocks, with the figures of the i.i.d. matrix"


def why_no_bound_in(system: System, cells: Sequence[Cell]) -> dict[Cell, str]:
    """The reason for each of these cells that has no bound."""
    reasons = {}
    if system.matrix.borrows_bound:
        for cell in cells:
            if uneven_rows_do_better(system, cell.m / cell.n, cell.noise_var or 0):
                reasons[cell] = BEATEN_BY_COUPLING
    if system.prior.has_long_blocks:
        for n in {cell.n for cell in cells}:
            reason = (
                f"At N = {n:,} the blocks have length {system.prior.entries_per_block(n):,}, which "
                "at some rates and noise levels is too short for the theory of long blocks"
            )
            own = [cell for cell in cells if cell.n == n]
            reasons |= dict.fromkeys(_with_short_blocks(system, own), reason)
    return reasons


def _with_short_blocks(system: System, cells: list[Cell]) -> list[Cell]:
    """Those of these cells, of one N, in which the pattern cannot be taken as found.

    The MMSE lies between the long-block formula, which is told the pattern, and BP on blocks of
    the real length, which must find it. Where the two agree, the formula is right for both.
    """
    rate = np.array([cell.m / cell.n for cell in cells])
    noise_var = np.array([cell.noise_var for cell in cells], float)
    told = replica(system.prior, rate, noise_var, system.matrix, system.channel).mmse
    # Least squares on k entries has an error of k / (M - k - 1), where the limit has k / (M - k).
    n = cells[0].n
    searching = bp_mse_at_length(system, n, np.maximum(rate - 1 / n, rate / 2), noise_var)
    agree = _is_within(_SHORT_BLOCKS_DB, searching, told, system.prior)
    return [cell for cell, is_long in zip(cells, agree, strict=True) if not is_long]


def uneven_rows_do_better(system: System, rate: float, noise_var: float) -> bool:
    """Whether a matrix that measures some blocks more than others can beat the i.i.d. MMSE.

    Giving two parts of the signal two rates reaches any chord of the MMSE against the rate. So the
    MMSE can be a bound for such matrices only where it is on its own convex envelope.
    """
    prior = system.prior
    mmse = replica(prior, rate, noise_var).mmse
    envelope = np.interp(rate, *_convex_envelope(prior, noise_var))
    return not _is_within(_UNEVEN_ROWS_DB, mmse, envelope, prior)


def _is_within(decibels: float, higher: Array, lower: Array | float, prior: Prior) -> Array:
    return higher <= lower * 10 ** (decibels / 10) + _EXACT * prior.variance


@lru_cache(maxsize=256)
def _convex_envelope(prior: Prior, noise_var: float) -> tuple[Array, Array]:
    """The rates and MMSEs at its corners."""
    corners = [(0.0, prior.variance)]
    for point in zip(_RATES, replica(prior, _RATES, noise_var).mmse, strict=True):
        while len(corners) > 1 and _slope(*corners[-2:]) >= _slope(corners[-1], point):
            corners.pop()
        corners.append(point)
    rates, mmses = np.transpose(corners)
    return rates, mmses


def _slope(left: tuple[float, float], right: tuple[float, float]) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])
