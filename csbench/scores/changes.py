"""Whether one algorithm's score, stalls and cost differ between two runs on the same instances.

The instances are the same, so only the algorithm's own chance can move a solve, and it moves each
by itself. Every test gets a part of one `risk`, which bounds the chance that any raises an alarm.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, ndtri, stdtrit

from csbench.kernels.arrays import Array
from csbench.scores.intervals import DB_PER_UNIT, decibels, influence_on_mean, log_mean
from csbench.scores.solves import masked_mean

_COLLAPSE = 10  # times the error
_UNANIMOUS_DB = 1.0

Scopes = Mapping[str, Array]
"""For each kind of scope, such as the region, the name of each cell's."""


class Shift(NamedTuple):
    scope: str
    size: float
    margin: float
    is_clear: bool


@dataclass(frozen=True)
class Outcomes:
    """Arrays by run (old, new), cell and trial. `both` is by cell and trial."""

    errors: Array
    stalled: Array
    both: Array
    may_stall: Array
    """By cell: whether the old run shows, or theory says, that a stall there can be chance."""
    is_split: Array
    """By cell: whether some solves stall and others do not, in either run."""
    in_db: Array

    def collapses(self, risk: float) -> tuple[Array, bool]:
        """The solves that now stall or are far worse, and whether they are more than chance."""
        collapsed, recovered = self._jumps(0, 1), self._jumps(1, 0)
        steady = ~self.may_stall
        is_unexpected = collapsed[steady].any() and not recovered[steady].any()
        is_clear = is_surplus(int(collapsed.sum()), int(recovered.sum()), risk)
        return collapsed, is_clear or bool(is_unexpected)

    def _jumps(self, good: int, bad: int) -> Array:
        """The solves that are far worse in the run `bad` than in the run `good`."""
        stalls = self.stalled[bad] & ~self.stalled[good]
        usual = masked_mean(self.errors[good], self.both)[:, None]
        is_far = self.errors[bad] > _COLLAPSE * self.errors[good]
        is_far &= stalls | (self.errors[bad] > _COLLAPSE * usual)
        return self.both & np.where(self.in_db[:, None], is_far, stalls)

    def score_shifts(self, scopes: Scopes, risk: float) -> Iterator[Shift]:
        """The change in the gap, in dB, over each scope's cells."""
        trials = self.both.sum(axis=1)
        cells = self.in_db & (trials > 0)
        errors, both, trials = self.errors[:, cells], self.both[cells], trials[cells]
        means = masked_mean(errors, both)
        change, each = decibels(means[1] / means[0]), decibels(errors[1] / errors[0])
        # Where a few solves set a mean, the variance is that of the errors' difference, as for
        # ranks. Relative to each run's own mean, one stall would seem to change by a sure amount.
        effective_trials = trials / masked_mean((errors / means[:, :, None]) ** 2, both)
        is_uneven = (effective_trials < trials / 2).any(axis=0) | self.is_split[cells]
        is_uneven |= (both & (np.abs(each) > decibels(np.array(_COLLAPSE)))).any(axis=1)
        scales = np.where(is_uneven, log_mean(*means), means)[:, :, None]
        differences = errors[1] / scales[1] - errors[0] / scales[0]
        deviations = np.where(both, differences - masked_mean(differences, both)[:, None], 0)
        freedom = np.where(trials > 1, trials - 1, np.nan)
        variance = DB_PER_UNIT**2 * np.square(deviations).sum(axis=1) / (freedom * trials)

        is_steady = not self.may_stall[cells].any()
        is_unanimous = (each[both] > _UNANIMOUS_DB).all() or (each[both] < -_UNANIMOUS_DB).all()
        for shift in _averaged(change, variance, freedom, _each_scope(scopes, cells, risk)):
            yield shift._replace(is_clear=shift.is_clear or bool(is_steady and is_unanimous))


def mean_shifts(
    differences: Array, both: Array, is_discrete: bool, scopes: Scopes, risk: float
) -> Iterator[Shift]:
    """The change in a metric's mean over each scope's cells, from that of each cell and trial."""
    cells: Any = both.any(axis=1)
    differences, both = differences[cells], both[cells]
    trials = both.sum(axis=1)
    freedom = np.where(trials > 1, trials - 1, np.nan)
    variance = np.square(influence_on_mean(differences, both)).sum(axis=1) * trials / freedom
    # Discrete values can agree by chance, and then have no variance. So a change must also pass
    # what giving each solve's difference a random sign would make.
    by_chance = masked_mean(differences**2, both) / trials
    each_scope = list(_each_scope(scopes, cells, risk))
    shifts = _averaged(masked_mean(differences, both), variance, freedom, each_scope)
    for shift, (_, members, own_risk) in zip(shifts, each_scope, strict=True):
        margin = shift.margin
        if is_discrete:
            least = -ndtri(own_risk / 2) * np.sqrt(by_chance[members].sum()) / members.size
            margin = float(np.maximum(margin, least))
        yield Shift(shift.scope, shift.size, margin, abs(shift.size) > margin)


def _averaged(
    change: Array, variance: Array, freedom: Array, each_scope: Iterable[tuple[str, Array, float]]
) -> Iterator[Shift]:
    """The mean of the cells' changes in each scope, with Welch's margin."""
    for name, members, risk in each_scope:
        total = variance[members].sum()
        own_freedom = freedom[members].sum()
        if total > 0:
            own_freedom = 1 / ((variance[members] / total) ** 2 / freedom[members]).sum()
        margin = stdtrit(own_freedom, 1 - risk / 2) * np.sqrt(total) / members.size
        size = float(change[members].mean())
        yield Shift(name, size, float(margin), bool(abs(size) > margin))


def is_surplus(lost: int, won: int, risk: float) -> bool:
    """The sign test: by chance, a solve is as likely to be won as lost."""
    return bool(lost > 0 and bdtrc(lost - 1, lost + won, 0.5) < risk / 2)


def cost_shifts(costs: Array, known: Array, scopes: Scopes, risk: float) -> Iterator[Shift]:
    """The log ratio of costs. A busy machine slows a whole trial, so a trial is one draw."""
    cells: Any = known.any(axis=1)
    ratios, known = np.log(costs[1] / costs[0])[cells], known[cells]
    for name, members, own_risk in _each_scope(scopes, cells, risk):
        by_trial = masked_mean(ratios[members].T, known[members].T)
        by_trial = by_trial[~np.isnan(by_trial)]
        size, margin = float(by_trial.mean()), np.nan
        if by_trial.size > 1:
            deviation = by_trial.std(ddof=1) / np.sqrt(by_trial.size)
            margin = stdtrit(by_trial.size - 1, 1 - own_risk / 2) * deviation
        yield Shift(name, size, float(margin), bool(abs(size) > margin))


def _each_scope(scopes: Scopes, cells: Array, risk: float) -> Iterator[tuple[str, Array, float]]:
    """Its name, its members among `cells`, and its part of the risk. The whole comes first."""
    kinds = []
    for index, names in enumerate(scopes.values()):
        distinct, first, which = np.unique(names[cells], return_index=True, return_inverse=True)
        if distinct.size > (1 if index else 0):
            members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
            kinds.append([(str(distinct[k]), members[k]) for k in np.argsort(first)])
    for kind in kinds:
        for name, members_of_scope in kind:
            yield name, members_of_scope, risk / (len(kinds) * len(kind))
