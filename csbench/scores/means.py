"""95% intervals for the plain mean of a metric."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from csbench.kernels.arrays import Array
from csbench.scores.intervals import CONFIDENCE, Interval, influence_on_mean, student_margin
from csbench.scores.solves import masked_mean


@dataclass(frozen=True)
class Means:
    """Finite values by algorithm, cell and trial.

    The interval is the wider of Student's and Gaffke's. That one adds an unseen trial at the end of
    the cell's range, so it allows for skew, and for what a short run has not met.
    """

    values: Array
    mask: Array
    least: Array
    """By algorithm and cell, as are the next two: the range of an unseen trial."""
    most: Array
    is_bounded: Array
    """Whether that range is all that can happen, so that Gaffke's interval is enough."""

    @cached_property
    def _means(self) -> Array:
        return masked_mean(self.values, self.mask)

    @cached_property
    def _influences(self) -> tuple[Array, Array]:
        """Of all cells, and of those that need Student's interval."""
        influence = influence_on_mean(self.values, self.mask)
        return influence, np.where(self.is_bounded[:, :, None], 0, influence)

    def by_cell(self) -> Interval:
        return _interval(self._means, self.least, self.most, *self._influences, self.mask)

    def averaged(self, chosen: Array) -> Interval:
        """Over each algorithm's `chosen` cells. They share a matrix, so a trial is one draw."""
        mean, least, most = (
            masked_mean(each, chosen) for each in (self._means, self.least, self.most)
        )
        influence, unbounded = (
            masked_mean(each.transpose(0, 2, 1), chosen[:, None, :]) for each in self._influences
        )
        has_trial = np.any(self.mask & chosen[:, :, None], axis=1)
        return _interval(mean, least, most, influence, unbounded, has_trial)


def _interval(
    mean: Array, least: Array, most: Array, influence: Array, unbounded: Array, has_trial: Array
) -> Interval:
    trials = has_trial.sum(axis=-1)
    margin = student_margin(unbounded, trials)
    deviations = influence * trials[..., None]
    above = _gaffke_margin(deviations, most - mean, trials)
    below = _gaffke_margin(-deviations, mean - least, trials)
    return Interval(mean, mean - np.maximum(margin, below), mean + np.maximum(margin, above))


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
