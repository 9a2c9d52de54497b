"""What each solve scores by a metric, as a loss: less is better, whatever the metric."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from csbench.kernels.arrays import Array
from csbench.scores.intervals import Gaps, Interval
from csbench.scores.means import Means
from csbench.scores.metrics import ScoredMetric
from csbench.scores.ranks import LEAST_LEAD_DB, Leads, leads_in_db, leads_in_mean
from csbench.scores.solves import EXACT, Solves

_LEAST_ERROR = 1e-300
_HUGE = 1e150  # past it a square overflows, so a value counts as infinite


@dataclass(frozen=True)
class Losses:
    metric: ScoredMetric
    values: Array
    """By algorithm, cell and trial, as is the mask of those that count."""
    mask: Array
    guess: Array
    """By cell and trial. It is NaN where it is not known."""
    is_split: Array
    """By algorithm and cell, as is the next."""
    may_stall: Array

    @cached_property
    def finite(self) -> Array:
        """With each infinity at the furthest finite value in its cell, to give variances."""
        known = np.where(self.mask & np.isfinite(self.values), self.values, np.nan)
        known = np.concatenate([known, self.guess[None]])
        least, most = (
            np.nan_to_num(extreme.reduce(known, axis=(0, 2)))[:, None]
            for extreme in (np.fmin, np.fmax)
        )
        return np.where(self.mask, np.clip(self.values, least, most), most)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether a few trials can agree exactly by chance."""
        return self.metric.is_share or not np.any(self.finite[self.mask] % 1)

    def by_cell(self) -> Interval:
        """In the metric's own units and direction, as is the next."""
        return self._as_metric(self._estimator.by_cell(), self.mask, axis=2)

    def averaged(self, chosen: Array) -> Interval:
        chosen = chosen & self.mask.any(axis=2)
        solves = self.mask & chosen[:, :, None]
        return self._as_metric(self._estimator.averaged(chosen), solves, axis=(1, 2))

    def leads(self, ranked: Array, cells: Array, failures: Array) -> Leads:
        """Among the `ranked` algorithms, which all have these cells."""
        cells = cells & self.mask[ranked].any(axis=(0, 2))
        own = np.ix_(ranked, cells)
        paired = np.all(self.mask[own], axis=0)
        means = Interval(*(each[ranked] for each in self.averaged(ranked[:, None] & cells)))
        if self.metric.is_error:
            return leads_in_db(self.values[own], paired, means, self.is_split[own], failures)
        least_lead = LEAST_LEAD_DB if self.metric.is_in_db else 0
        losses = self.metric.sign * means.value
        return leads_in_mean(self.finite[own], paired, losses, self.is_discrete, least_lead)

    @cached_property
    def _estimator(self) -> Gaps | Means:
        if self.metric.is_error:
            one = np.ones_like(self.guess)
            return Gaps(self.finite, self.mask, one, self.guess, self.is_split, self.may_stall)
        seen = np.where(self.mask, self.finite, np.nan)
        least: Array = np.fmin.reduce(seen, axis=2)
        most: Array = np.fmax.reduce(seen, axis=2)
        if not self.metric.is_share:
            stalled = np.fmax(most, np.fmax.reduce(self.guess, axis=1))
            worst = np.where(self.may_stall, stalled, np.nan)
            return Means(self.finite, self.mask, np.full_like(worst, np.nan), worst)
        # Only a share that scatters clear of both its ends is trusted to stay near what was seen.
        bottom, top = sorted([0, self.metric.sign])
        is_bounded = self.may_stall | (least == most) | (least == bottom) | (most == top)
        best, worst = np.where(is_bounded, bottom, np.nan), np.where(is_bounded, top, np.nan)
        return Means(self.finite, self.mask, best, worst)

    def _as_metric(self, loss: Interval, solves: Array, axis: int | tuple[int, int]) -> Interval:
        """An infinite value makes an infinite mean, with no interval. A bad one prevails."""
        is_infinite = [np.any(solves & (self.values == end), axis) for end in (np.inf, -np.inf)]
        mean = np.select(is_infinite, [np.inf, -np.inf], loss.value)
        low, high = (np.where(np.isinf(mean), np.nan, end) for end in (loss.low, loss.high))
        if self.metric.higher_is_better:
            mean, low, high = -mean, -high, -low
        if self.metric.is_share:
            mean, low, high = (np.clip(each, 0, 1) + 0.0 for each in (mean, low, high))
        return Interval(mean, low, high)


def solve_losses(
    metric: ScoredMetric, solves: Solves, results: pd.DataFrame, as_measured: bool
) -> tuple[Array, Array, Array]:
    """The values, mask and guess of `Losses`. `as_measured` has no failures and no cap."""
    values = metric.sign * solves.spread(results[metric.name].astype(float))
    values = np.where(solves.estimated, values, np.nan)
    values = np.where(np.abs(values) > _HUGE, np.copysign(np.inf, values), values)
    if metric.is_error:
        guess = (
            _guessed_nmse(values, solves) if metric.name == "nmse" else solves.references["guess"]
        )
        has_no_signal = (solves.estimated & np.isnan(values)).any(axis=0)  # and so no NMSE
        values = np.maximum(values, np.maximum(EXACT * guess, _LEAST_ERROR))
        if not as_measured:
            values = np.where(has_no_signal, np.nan, np.fmin(values, guess))
    else:
        guessed = results.get(f"guess_{metric.name}", pd.Series(np.nan, results.index))
        guess = np.fmax.reduce(metric.sign * solves.spread(guessed.astype(float)))
        if not as_measured or metric.name == "success":  # a failure is measured as no success
            values = np.where(np.isnan(values), _failure(metric, values, guess, solves), values)
        guess = np.where(np.abs(guess) > _HUGE, np.nan, guess)
    return values, solves.scored & ~np.isnan(values), guess


def _guessed_nmse(nmse: Array, solves: Solves) -> Array:
    """Where no solve shows the signal's power, it is 1, as for a prior of mean zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = nmse / solves.mse
    scale = np.fmax.reduce(np.where(np.isfinite(scales) & (scales > 0), scales, np.nan))
    return np.where(np.isnan(scale), 1.0, scale * solves.references["guess"])


def _failure(metric: ScoredMetric, values: Array, guess: Array, solves: Solves) -> Array:
    """The worst of the declared worst, guessing, and the algorithm's own values in the cell."""
    own = np.fmax.reduce(np.where(solves.scored, values, np.nan), axis=2, keepdims=True)
    declared = np.nan if metric.worst is None else metric.sign * metric.worst
    known = np.fmax(guess, declared)
    # With neither, any finite score could be better than an honest answer would have got.
    return np.where(np.isnan(known), np.inf, np.fmax(own, known))
