"""Which algorithms clearly beat which, with one 5% chance of error over all the pairs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from csbench.kernels.arrays import Array
from csbench.scores.intervals import (
    CONFIDENCE,
    DB_PER_UNIT,
    Interval,
    decibels,
    influence_on_level,
    influence_on_mean,
    log_mean,
)
from csbench.scores.solves import masked_mean

_RISK = 1 - CONFIDENCE
LEAST_LEAD_DB = 0.01  # less is a matter of where a solver stopped
_LARGE_LEAD_DB = 3
_ROUNDING = 1e-9  # of a mean
_DRAWS = 2000
_MOST_SIMULATED = 60  # algorithms. Past it, Bonferroni's correction is nearly the same


@dataclass(frozen=True)
class Leads:
    """Square arrays: the row's lead over the column, its margin, and whether either is ahead."""

    lead: Array
    margin: Array
    is_clear: Array

    def ranks(self) -> Array:
        """One more than the number that clearly beat it, and no better than any with a lead on it.

        So an erratic algorithm, which few beat clearly, cannot pass a steady one.
        """
        own = 1 + (self.is_clear & (self.lead < 0)).sum(axis=1)
        return np.where(self.lead <= 0, own, 1).max(axis=1, initial=1)


def leads_in_db(
    errors: Array, paired: Array, gaps: Interval, is_split: Array, failures: Array
) -> Leads:
    """`errors` are by algorithm, cell and trial, and `is_split` by algorithm and cell."""
    lead = gaps.value - gaps.value[:, None]
    used = paired.any(axis=0)
    if (trials := int(used.sum())) < 2 or len(errors) < 2:
        return Leads(lead, np.full_like(lead, np.nan), np.zeros_like(lead, bool))
    influence = influence_on_level(errors, paired).mean(axis=1)
    covariance = influence @ influence.T * trials / (trials - 1)
    critical = stdtrit(trials - 1, ndtr(_critical_value(covariance)))
    variance = np.maximum(_of_differences(covariance), _from_stalls(errors, paired, is_split))
    margin = critical * np.sqrt(variance)

    # Its own disasters widen a rival's margin, and must not buy it a tie. So it also loses if it is
    # far outside what the leader's scatter could explain, or if it lost every trial.
    explained = np.maximum(2 * critical * np.sqrt(covariance.diagonal()), gaps.high - gaps.value)
    is_far_ahead = lead > np.maximum(explained, _LARGE_LEAD_DB)[:, None]
    by_trial = masked_mean(decibels(errors).transpose(0, 2, 1), paired.T)[:, used]
    enough = math.log2(len(errors) * (len(errors) - 1) / _RISK)
    is_telling = trials >= np.where(failures > failures[:, None], 2, enough)
    is_ahead = (lead > margin) | is_far_ahead
    is_ahead |= _wins_every_trial(by_trial, among=is_telling & ~is_ahead & (lead > 0))
    is_ahead &= lead >= LEAST_LEAD_DB
    return Leads(lead, margin, is_ahead | is_ahead.T)


def leads_in_mean(
    losses: Array, paired: Array, means: Array, is_discrete: bool, least_lead: float
) -> Leads:
    """`losses` are finite, by algorithm, cell and trial. Their true `means` may be infinite."""
    count, used = len(losses), paired.any(axis=0)
    with np.errstate(invalid="ignore"):
        lead = np.where(means == means[:, None], 0, means - means[:, None])
    if (trials := int(used.sum())) < 2 or count < 2:
        return Leads(lead, np.full_like(lead, np.nan), np.zeros_like(lead, bool))
    influence = influence_on_mean(losses, paired).mean(axis=1)
    covariance = influence @ influence.T * trials / (trials - 1)
    critical = _critical_value(covariance)
    margin = stdtrit(trials - 1, ndtr(critical)) * np.sqrt(_of_differences(covariance))
    if is_discrete:
        # Trials that agree by chance have no variance. As in McNemar's test, the lead must also
        # pass what giving each solve's difference a random sign would make.
        terms = (losses * paired / paired.sum(axis=1, keepdims=True)).reshape(count, -1)
        by_chance = np.sqrt(_of_differences(terms @ terms.T)) / len(paired)
        margin = np.maximum(margin, critical * by_chance)

    finite = masked_mean(losses, paired).mean(axis=1)
    is_ahead = (finite - finite[:, None] > margin) | (means == np.inf)
    if trials >= math.log2(count * (count - 1) / _RISK):  # its own disasters buy no rival a tie
        by_trial = masked_mean(losses.transpose(0, 2, 1), paired.T)[:, used]
        is_ahead |= _wins_every_trial(by_trial, among=~is_ahead & (lead > 0))
    is_ahead &= lead > np.maximum(least_lead, _ROUNDING * np.abs(finite))
    return Leads(lead, margin, is_ahead | is_ahead.T)


def leads_in_share(recovered: Array) -> Leads:
    """By McNemar's test on the solves (a row for each algorithm) that only one of two recovered."""
    count, solves = recovered.shape
    both = recovered.astype(float) @ recovered.T
    share = both.diagonal() / solves
    pairs = max(count * (count - 1), 2)
    margin = (-ndtri(_RISK / pairs) * np.sqrt(_of_differences(both)) + 1) / solves
    lead = share[:, None] - share
    return Leads(lead, margin, np.abs(lead) > margin)


def _of_differences(covariance: Array) -> Array:
    """The variance of a - b for each pair."""
    variance = covariance.diagonal()
    return np.maximum(variance + variance[:, None] - 2 * covariance, 0)


def _critical_value(covariance: Array) -> float:
    """Max-t: the deviations that no pair's difference passes in 95% of a multiplier bootstrap."""
    count = len(covariance)
    alone, bonferroni = -ndtri(_RISK / 2), -ndtri(_RISK / (count * (count - 1)))
    if count > _MOST_SIMULATED:
        return float(bonferroni)
    values, vectors = np.linalg.eigh(covariance)
    normals = np.random.default_rng(0).standard_normal((_DRAWS, count))
    draws = normals @ (vectors * np.sqrt(np.maximum(values, 0))).T
    first, second = np.triu_indices(count, 1)
    deviations = np.sqrt(_of_differences(covariance)[first, second])
    differs = deviations > 1e-6 * np.sqrt(covariance.diagonal().max())
    ratios = np.abs(draws[:, first] - draws[:, second])[:, differs] / deviations[differs]
    largest = ratios.max(axis=1, initial=0)
    return float(np.clip(np.quantile(largest, CONFIDENCE), alone, bonferroni))


def _from_stalls(errors: Array, paired: Array, is_split: Array) -> Array:
    """The variance of each lead that is due to the cells in which one of the two stalls at times.

    In dB, two stalls against none look like a sure 30 dB. As a difference of errors they are 1.4
    deviations, so the variance is taken there, and converted.
    """
    total = np.zeros((len(errors),) * 2)
    for cell in np.flatnonzero(is_split.any(axis=0)):
        own = errors[:, cell, paired[cell]]
        own, trials = own / own.max(), own.shape[1]
        means = own.mean(axis=1)
        variance = _of_differences(np.cov(own)) / trials / log_mean(means, means[:, None]) ** 2
        total += np.where(is_split[:, cell] | is_split[:, cell, None], variance, 0)
    return total * (DB_PER_UNIT / errors.shape[1]) ** 2


def _wins_every_trial(by_trial: Array, among: Array) -> Array:
    """Most pairs drop out after a few trials."""
    first, second = np.nonzero(among)
    for levels in by_trial.T:
        if not first.size:
            break
        is_ahead = levels[second] - levels[first] > 1e-9
        first, second = first[is_ahead], second[is_ahead]
    wins = np.zeros_like(among)
    wins[first, second] = True
    return wins
