"""Finding the cells in which a rare stall could set an algorithm's mean.

Near its transition an algorithm stalls with a chance like the tail of a normal distribution in the
rate: `Phi(-(rate / transition - 1) / width)`. A stall can be 50 dB above the other solves, so that
chance matters long after a run has stopped seeing any.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from csbench.kernels.arrays import Array
from csbench.scores.solves import Solves, masked_mean, masked_quantile, stall_limit
from csbench.scores.table import noise_level

_HARMLESS = 0.05  # of the mean, that unseen stalls may add
_LEAST_ROOM = 20  # guessing over the mean: with less, a stall is only ordinary scatter
_WIDTH_AT_ONE_UNKNOWN = 3.0  # where theory gives no width. It falls as 1 / sqrt(N)
_WIDEST = 0.25
_CLEAN_TRIALS = 10  # without a stall, to show that a rate is past the transition


def is_split(solves: Solves) -> Array:
    """By algorithm and cell: whether some solves stalled and others did not."""
    good = masked_quantile(solves.error, solves.scored, 0.25)
    against_itself = solves.error > stall_limit(good, solves.guess_level)[:, :, None]
    share = masked_mean(solves.stalled | against_itself, solves.scored)
    return (share > 0) & (share < 1)


def is_near_transition(solves: Solves, results: pd.DataFrame) -> Array:
    """By algorithm and cell, from theory and from the algorithm's stalls at other rates."""
    transition, width = (
        np.fmax.reduce(solves.spread(results[name]), axis=2)
        for name in ("transition", "transition_width")
    )
    cells = solves.cells
    rate, n = cells["rate"].to_numpy(float), cells["n"].to_numpy(float)
    width = np.minimum(
        np.where(np.isnan(width), _WIDTH_AT_ONE_UNKNOWN / np.sqrt(n), width), _WIDEST
    )

    share, trials = masked_mean(solves.stalled, solves.scored), solves.scored.sum(axis=2)
    room = solves.guess_level / masked_mean(solves.error, solves.scored)
    has_room = (room > _LEAST_ROOM) & (share < 1)
    # Both count widths above the transition: where a cell is, and where it must be to be safe.
    seen = np.maximum(-ndtri(np.where(share > 0, share, 1 / (trials + 2))), 0)
    safe = -ndtri(_HARMLESS / np.where(has_room, room, _LEAST_ROOM))
    estimate = rate / (1 + seen * width)

    sweep = cells.groupby(["setting", "n", noise_level(cells)], dropna=False).ngroup().to_numpy()
    at_least = _over_sweeps(np.where(share > 0, estimate, np.nan), sweep, "max")
    is_clean = (share == 0) & (trials >= _CLEAN_TRIALS) & has_room
    at_most = _over_sweeps(np.where(is_clean, estimate, np.nan), sweep, "min")
    expected = np.where(at_most < transition, at_most, transition)
    return has_room & (rate < np.fmax(at_least, expected) * (1 + safe * width))


def _over_sweeps(values: Array, sweep: Array, how: str) -> Array:
    """For each algorithm and cell, the extreme over the cells that differ only in their rate."""
    return pd.DataFrame(values.T).groupby(sweep).transform(how).to_numpy().T
