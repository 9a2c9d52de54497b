"""95% intervals: for a share, and for mean errors in dB."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from csbench.kernels.arrays import Array
from csbench.scores.solves import masked_mean

CONFIDENCE = 0.95
DB_PER_UNIT = 10 / np.log(10)  # the dB of a small relative change
_TAIL = (1 - CONFIDENCE) / 2
_DRAWS = 2000
_MOST_WEIGHTS = 2000  # more trials than this are weighted in groups
_CELLS_AT_ONCE = 500


class Interval(NamedTuple):
    value: Array
    low: Array
    high: Array


def decibels(values: Array) -> Array:
    return 10 * np.log10(values)


def share_interval(count: Array, total: Array) -> Interval:
    """Clopper and Pearson's. It is NaN where the total is 0."""
    total = np.where(total > 0, total, np.nan)
    low = np.where(count == 0, 0 * total, betaincinv(count, total - count + 1, _TAIL))
    high = np.where(count == total, 1.0, betaincinv(count + 1, total - count, 1 - _TAIL))
    return Interval(count / total, low, high)


def student_margin(influence: Array, trials: Array) -> Array:
    """Half an interval for an estimate whose error is the sum of independent `influence`s."""
    freedom = np.where(trials > 1, trials - 1, np.nan)
    variance = np.square(influence).sum(axis=-1) * trials / freedom
    return stdtrit(freedom, 1 - _TAIL) * np.sqrt(variance)


def influence_on_level(errors: Array, mask: Array) -> Array:
    """By how many dB each trial moves its cell's mean, to first order."""
    counts = np.maximum(mask.sum(axis=-1, keepdims=True), 1)
    relative = errors / masked_mean(errors, mask)[..., None] - 1
    return np.where(mask, DB_PER_UNIT * relative / counts, 0.0)


def influence_on_mean(values: Array, mask: Array) -> Array:
    """By how much each trial moves its cell's mean."""
    counts = np.maximum(mask.sum(axis=-1, keepdims=True), 1)
    return np.where(mask, (values - masked_mean(values, mask)[..., None]) / counts, 0.0)


@dataclass(frozen=True)
class Gaps:
    """Errors by algorithm, cell and trial, over a reference by cell and trial.

    A cell's mean has Student's interval, in dB. Where stalls could set it, that interval would be
    far too short, and it gets Gaffke's instead: the trials have random Dirichlet weights, and are
    joined by one more, which guesses (for the upper limit) or is as good as the best (for the
    lower). For errors with only two values, that is the binomial interval.
    """

    errors: Array
    mask: Array
    reference: Array
    guess: Array
    is_split: Array
    """By algorithm and cell, as is the next."""
    may_stall: Array

    @cached_property
    def _levels(self) -> Array:
        return decibels(masked_mean(self.errors, self.mask))

    @cached_property
    def _reference_levels(self) -> Array:
        return decibels(masked_mean(self.reference, self.mask))

    @cached_property
    def _influence(self) -> Array:
        own = np.where(self.is_split[:, :, None], 0, influence_on_level(self.errors, self.mask))
        return own - influence_on_level(self.reference, self.mask)

    @cached_property
    def _ceilings(self) -> Array:
        """The most that a mean can be: guessing, whose own mean is uncertain too."""
        worst = np.maximum(self.errors, self.guess)
        margin = student_margin(influence_on_level(worst, self.mask), self.mask.sum(axis=2))
        largest = np.where(self.mask, worst, np.finfo(float).tiny).max(axis=2)
        return np.fmin(decibels(masked_mean(worst, self.mask)) + margin, decibels(largest))

    def by_cell(self) -> Interval:
        margin = student_margin(self._influence, self.mask.sum(axis=2))
        below, above = np.zeros((2, *margin.shape))
        for algorithm in range(len(margin)):
            for cells, low, high in self._shifts(algorithm, self.may_stall[algorithm]):
                below[algorithm, cells] = np.quantile(low, _TAIL, axis=0)
                above[algorithm, cells] = np.quantile(high, 1 - _TAIL, axis=0)
        gaps, ceilings = (each - self._reference_levels for each in (self._levels, self._ceilings))
        return _joined(gaps, margin, below, above, ceilings)

    def averaged(self, chosen: Array) -> Interval:
        """Over each algorithm's `chosen` cells. They share a matrix, so a trial is one draw."""
        counts = np.maximum(chosen.sum(axis=1), 1)
        influence = np.where(chosen[:, :, None], self._influence, 0).sum(axis=1) / counts[:, None]
        trials = (self.mask & chosen[:, :, None]).any(axis=1).sum(axis=1)
        below, above = np.zeros((2, len(chosen)))
        for algorithm, cells in enumerate(chosen & self.may_stall):
            if parts := [(a.sum(1), b.sum(1)) for _, a, b in self._shifts(algorithm, cells)]:
                low, high = np.sum(parts, axis=0) / counts[algorithm]
                below[algorithm] = np.quantile(low, _TAIL)
                above[algorithm] = np.quantile(high, 1 - _TAIL)
        gaps, ceilings = (
            masked_mean(each - self._reference_levels, chosen)
            for each in (self._levels, self._ceilings)
        )
        return _joined(gaps, student_margin(influence, trials), below, above, ceilings)

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        """For each draw: those of the trials, and that of the one more."""
        rng, count = np.random.default_rng(0), min(self.errors.shape[2], _MOST_WEIGHTS)
        return rng.exponential(size=(_DRAWS, count)), rng.exponential(size=(_DRAWS, 1))

    def _shifts(self, algorithm: int, wanted: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For some cells at a time, draws of the change in their means, for each limit."""
        chosen = np.flatnonzero(wanted & (self.mask[algorithm].sum(axis=1) > 1))
        for start in range(0, chosen.size, _CELLS_AT_ONCE):
            cells = chosen[start : start + _CELLS_AT_ONCE]
            errors, mask = self.errors[algorithm, cells], self.mask[algorithm, cells]
            weights, extra = self._weights
            groups = np.arange(weights.shape[1]) * mask.shape[1] // weights.shape[1]
            totals = weights @ np.add.reduceat(np.where(mask, errors, 0), groups, axis=1).T
            counts = weights @ np.add.reduceat(mask.astype(float), groups, axis=1).T + extra
            best = np.where(mask, errors, np.inf).min(axis=1)
            low, high = (
                decibels((totals + extra * added) / counts) - self._levels[algorithm, cells]
                for added in (best, masked_mean(self.guess[cells], mask))
            )
            yield cells, np.where(self.is_split[algorithm, cells], low, 0), high


def _joined(value: Array, margin: Array, below: Array, above: Array, ceiling: Array) -> Interval:
    """Independent margins add as squares."""
    high = value + np.hypot(margin, np.maximum(above, 0))
    low = value - np.hypot(margin, np.minimum(below, 0))
    return Interval(value, low, np.minimum(high, np.maximum(ceiling, value)))


def log_mean(first: Array, second: Array) -> Array:
    """What a difference of two errors is divided by to give the logarithm of their ratio."""
    log_ratio = np.log(first / second)
    is_close = np.abs(log_ratio) < 1e-6
    return np.where(is_close, first, (first - second) / np.where(is_close, 1, log_ratio))
