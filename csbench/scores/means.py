"""95% intervals for the plain mean of a metric."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from csbench.kernels.arrays import Array
from csbench.scores.intervals import CONFIDENCE, Interval, influence_on_mean, student_margin
from csbench.scores.solves import masked_mean


@dataclass(frozen=True)
class Means:
    """Finite values by algorithm, cell and trial.

    The interval is the wider of Student's and Gaffke's. That one adds an unseen trial at each end,
    so it allows for skew, and for what a short run has not met.
    """

    values: Array
    mask: Array
    least: Array
    """By algorithm and cell, as is the next: the ends of what an unseen trial could give.

    Where one is NaN, that trial is like the most extreme that was seen.
    """
    most: Array

    def by_cell(self) -> Interval:
        return self._interval(lambda by_cell: by_cell, self.mask)

    def averaged(self, chosen: Array) -> Interval:
        """Over each algorithm's `chosen` cells. They share a matrix, so a trial is one draw."""

        def over_cells(by_cell: Array) -> Array:
            return masked_mean(by_cell.transpose(0, 2, 1), chosen[:, None, :])

        return self._interval(over_cells, np.any(self.mask & chosen[:, :, None], axis=1))

    def _interval(self, combined: Callable[[Array], Array], has_trial: Array) -> Interval:
        """`combined` takes an array by algorithm, cell and trial, and keeps the trials last."""
        trials = has_trial.sum(axis=-1)
        means = masked_mean(self.values, self.mask)[:, :, None]
        influence = influence_on_mean(self.values, self.mask)
        # Where both ends are known, Gaffke's interval is enough.
        is_unbounded = np.isnan(self.least + self.most)[:, :, None]
        student = student_margin(combined(np.where(is_unbounded, influence, 0)), trials)

        def margin(sign: int, end: Array) -> Array:
            is_as_seen = np.isnan(end)
            seen = combined(np.where(is_as_seen, sign * influence, 0)).max(axis=-1) * trials
            beyond = combined(np.where(is_as_seen, 0, sign * (end - means)))[..., 0]
            deviations = sign * combined(influence) * trials[..., None]
            return np.maximum(student, _gaffke_margin(deviations, seen + beyond, trials))

        mean = combined(means)[..., 0]
        below, above = margin(-1, self.least[:, :, None]), margin(1, self.most[:, :, None])
        return Interval(mean, mean - below, mean + above)


def _gaffke_margin(deviations: Array, unseen: Array, trials: Array) -> Array:
    """The upper quantile of a Dirichlet-weighted mean of the trials' deviations and one more.

    It is that of the beta distribution with the same range, mean and variance, which for values of
    0 and 1 gives Clopper and Pearson's limit exactly.
    """
    low, high = deviations.min(axis=-1), np.maximum(deviations.max(axis=-1), unseen)
    mean = unseen / (trials + 1)
    mean_square = (np.square(deviations).sum(axis=-1) + unseen**2) / (trials + 1)
    variance = (mean_square - mean**2) / (trials + 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        position = (mean - low) / (high - low)
        size = (mean - low) * (high - mean) / variance - 1
        quantile = betaincinv(position * size, (1 - position) * size, (1 + CONFIDENCE) / 2)
    return np.where(np.isnan(quantile), 0, low + (high - low) * quantile)
