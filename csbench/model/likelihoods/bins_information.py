"""The `Information` of a quantiser whose bins are even, and symmetric about zero.

Given BP's prediction, a noisy measurement is Gaussian with variance `level = mse + noise_var`.
Its bin keeps a share `kept` of its Fisher information, and has an entropy H.

The quantiser is scaled to its input, so both depend only on the level's share of the input's
variance. They are tabulated once, and `dH / d ln(level) = kept / 2` gives the second.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline

from csbench.kernels.arrays import Array
from csbench.kernels.bins import in_bins

_REACH = 8.5  # deviations
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_MOST_SUMMED_BINS = 64
_STEP = 0.1


def _summed_bins(edges: Array) -> tuple[Array, Array, Array]:
    """Bins, and how many each stands for. Many narrow ones are as good as a continuum."""
    if edges.size - 1 <= _MOST_SUMMED_BINS:
        return edges[1:-1], edges[2:], np.ones(edges.size - 2)
    last, width = edges[-2], edges[2] - edges[1]
    lower = np.append(last * _NODES - width / 2, last)
    return lower, np.append(lower[:-1] + width, np.inf), np.append(_WEIGHTS * last / width, 1)


def _kept(edges: Array, share: float) -> float:
    """The mean over predictions and bins of the squared score.

    A bin contributes only for predictions near its edges. By symmetry, the lower ones count twice.
    """
    lower, upper, counts = (values[:, None] for values in _summed_bins(edges))
    deviation, spread = np.sqrt(share), np.sqrt(max(1 - share, 1e-30))
    # Offsets of the prediction from the lower edge, in deviations of the level.
    start = np.maximum(-_REACH, (-_REACH * spread - lower) / deviation)
    stop = np.minimum((upper - lower) / 2, _REACH * spread - lower) / deviation
    half = np.maximum(np.minimum(stop, _REACH) - start, 0) / 2
    offset = start + half * (1 + _NODES)
    moments = np.empty((3, offset.size))
    in_bins(-offset.ravel(), ((upper - lower) / deviation - offset).ravel(), moments)
    score, _, probability = moments.reshape(3, *offset.shape)
    density = np.exp(-0.5 * ((lower + deviation * offset) / spread) ** 2) / np.sqrt(2 * np.pi)
    return (
        2 * deviation / spread * (counts * half * _WEIGHTS * density * probability * score**2).sum()
    )


class BinsTable:
    """`kept` and H against the log of the level's share. Below the table, both go as its root."""

    def __init__(self, edges: Array) -> None:
        width = min(edges[2] - edges[1], 1)
        self.least = 2 * np.log(width) - 24
        # The table stops just short of 0, where the prediction has no spread to integrate over.
        logs = -(np.linspace(np.sqrt(-self.least), 0.03, int(-self.least / _STEP / 2)) ** 2)
        kept = np.array([_kept(edges, share) for share in np.exp(logs)])
        self._log_kept = make_interp_spline(logs, np.log(kept), k=7)
        self._entropy = make_interp_spline(logs, kept / 2, k=7).antiderivative()
        self._least_entropy = kept[0]

    def kept(self, log_share: Array) -> Array:
        below = np.minimum(log_share - self.least, 0)
        return np.exp(self._log_kept(log_share - below) + below / 2)

    def entropy(self, log_share: Array) -> Array:
        below = np.minimum(log_share - self.least, 0)
        return self._entropy(log_share - below) + self._least_entropy * np.exp(below / 2)


@cache
def table_of(edges: bytes) -> BinsTable:
    return BinsTable(np.frombuffer(edges))


@dataclass(frozen=True)
class BinsInformation:
    table: BinsTable
    power: float

    def level(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        level = np.maximum(mse + noise_var, least_mse)
        return level / self.table.kept(np.log(level / (self.power + noise_var)))

    def entropy(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        level = np.maximum(mse + noise_var, least_mse)
        return self.table.entropy(np.log(level / (self.power + noise_var)))
