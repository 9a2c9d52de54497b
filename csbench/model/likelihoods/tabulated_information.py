"""The `Information` of any channel that has a log-likelihood, by quadrature over y, p and z."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from csbench.errors import InputError, NotApplicable
from csbench.kernels.arrays import Array
from csbench.kernels.panels import LEFT, RIGHT
from csbench.model.likelihoods import quadrature
from csbench.model.likelihoods.claims import require_agreement
from csbench.model.likelihoods.law import Law, Sampled
from csbench.model.likelihoods.outcomes import Outcomes, outcomes_of
from csbench.model.likelihoods.panels import Panels, tabulate

# The table's places are values of ln(mse / power).
_FIRST_PLACES = (0, -0.05, -0.12, -0.22, -0.35, -0.5, -0.7, -0.95, -1.2)
_STEP = 0.5
_LAST_PLACE = -600
_SETTLED = 1e-3  # the slope of ln(level) under which the rest of its fall is extrapolated
_SYMMETRIC = 1e-6  # the share of the variance of z that a measurement explains, at first
_PREDICTION_EDGES = np.array([-7, -3, 0, 3, 7.0])  # deviations of p
_CELL = 4  # deviations of z about p
_MOST_LOST = 1e-4  # of the probability
_MOST_ROUGHNESS = 1e-2  # over y, which leaves an error of about its square
_MOST_MISSED = 5e-3  # by a spline through every other place, which errs some 100 times more


@dataclass(frozen=True)
class _Table:
    log_level: BSpline
    entropy: BSpline


@dataclass(frozen=True)
class TabulatedInformation:
    channel: Sampled
    power: float

    def level(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        return np.exp(self._look_up(lambda table: table.log_level, mse, noise_var, least_mse))

    def entropy(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        return self._look_up(lambda table: table.entropy, mse, noise_var, least_mse)

    def _look_up(
        self, column: Callable[[_Table], BSpline], mse: Array, noise_var: Array, least_mse: float
    ) -> Array:
        places = np.clip(np.log(np.maximum(mse, least_mse) / self.power), _LAST_PLACE, 0)
        places, noise_var = np.broadcast_arrays(places, noise_var)
        found = np.empty(places.shape)
        for each in np.unique(noise_var):
            table = _table_or_refusal(Law.of(self.channel, each, self.power))
            if isinstance(table, str):
                raise NotApplicable(table)
            found[noise_var == each] = column(table)(places[noise_var == each])
        return found


@lru_cache(maxsize=512)
def _table_or_refusal(law: Law) -> _Table | str:
    """A refusal can take as long as a table, so it is kept too."""
    try:
        require_agreement(law)
        return _table(law)
    except quadrature.NotConverged:
        return str(_unresolved(law))
    except InputError as error:
        return str(error)


def _unresolved(law: Law) -> NotApplicable:
    return law.refusal("has a log_likelihood that the quadrature cannot resolve")


def _table(law: Law) -> _Table:
    places, logs = _computed(law)
    halved = make_interp_spline(places[::-2], logs[::-2], k=7)
    if np.abs(halved(places[1:]) - logs[1:]).max() > _MOST_MISSED:
        raise _unresolved(law)
    further = np.arange(places[-1] - _STEP, _LAST_PLACE - 1, -_STEP)
    logs = np.append(logs, logs[-1] - np.cumsum(_further_falls(law, logs, further.size)))[::-1]
    places = np.append(places, further)[::-1]
    log_level = make_interp_spline(places, logs, k=7)
    slope = make_interp_spline(places, 0.5 * law.power * np.exp(places - logs), k=7)
    return _Table(log_level, slope.antiderivative())


def _places() -> Iterator[float]:
    return itertools.chain(_FIRST_PLACES, itertools.count(-3 * _STEP, -_STEP))


def _computed(law: Law) -> tuple[Array, Array]:
    """Places, and ln(level) at each, down to where the level has settled or the MSE is tiny."""
    outcomes = outcomes_of(law)
    panels = tabulate(law, outcomes.y, math.sqrt(outcomes.power), with_tails=False)
    noise_scale = min(law.noise_var, law.power) or 1e-4 * law.power
    places, logs = [], []
    for place in _places():
        mse = law.power * math.exp(place)
        fisher = _fisher_information(law, outcomes, panels, mse)
        places.append(place)
        logs.append(-math.log(fisher))
        has_settled = mse < 1e-3 * noise_scale and logs[-2] - logs[-1] < _SETTLED * _STEP
        if has_settled or mse < 1e-8 * noise_scale:
            break
    return np.array(places), np.array(logs)


def _further_falls(law: Law, logs: Array, count: int) -> Array:
    """Those of ln(level) in each further step. They die away, unless the likelihood has jumps."""
    before, last = -np.diff(logs[-3:])
    if last < _SETTLED * _STEP:
        ratio = np.clip(last / before if before > 0 else 0, math.exp(-_STEP), math.exp(-_STEP / 2))
        return max(last, 0) * ratio ** np.arange(1, count + 1)
    if abs(last / _STEP - 0.5) > _SETTLED:
        raise _unresolved(law)
    return np.full(count, _STEP / 2)  # only predictions within a deviation of a jump learn anything


def _fisher_information(law: Law, outcomes: Outcomes, panels: Panels, mse: float) -> float:
    """`E[g^2]`. The same rule must find that the probabilities sum to 1."""
    deviation, spread = math.sqrt(mse), math.sqrt(max(outcomes.power - mse, 1e-12 * mse))

    def integrands(rows: Array, p: Array) -> Array:
        log_evidence, mean, _ = panels.moments(rows, p, deviation)
        density = np.exp(log_evidence - 0.5 * (p / spread) ** 2) / (math.sqrt(2 * math.pi) * spread)
        density *= outcomes.weights[rows]
        return np.array([density, density * mean**2])

    # A single y is cheap enough to be held to more digits.
    tolerance = 1e-6 if outcomes.y.size < 10 else 1e-3
    first = _first_panels(outcomes.y, panels, deviation, spread)
    rule = quadrature.refined(integrands, *first, tolerance)
    total, explained = rule.terms.sum(axis=(1, 2))
    if not abs(total - 1) < _MOST_LOST:
        raise law.refusal(
            f"has a likelihood that sums to {total:.5g} over y, and not to 1: its log lacks a "
            "constant, or has peaks that the quadrature cannot find"
        )
    if mse == law.power and explained < _SYMMETRIC:
        raise law.refusal("says nothing of the sign of A x, so that zero is a fixed point")
    by_outcome = np.bincount(rule.rows, rule.terms[1].sum(axis=1), outcomes.y.size)
    continuous = by_outcome[outcomes.atoms :].reshape(-1, quadrature.NODES.size)
    if not quadrature.roughness(continuous).sum() < _MOST_ROUGHNESS * explained:
        raise _unresolved(law)
    return explained / mse


def _first_panels(
    y: Array, panels: Panels, deviation: float, spread: float
) -> tuple[Array, Array, Array]:
    """Rows and ends of panels in p: those in z, with narrow ones blurred by the deviation."""
    cell, every_row = _CELL * deviation, np.arange(y.size)
    rows, left, right = panels.rows, panels.bounds[:, LEFT], panels.bounds[:, RIGHT]
    is_narrow = right - left < cell
    # At z = y there may be a kink between two wide panels.
    sharp_rows, sharp = np.append(rows[is_narrow], every_row), np.append(left[is_narrow], y)
    around = np.arange(-2, 3)
    rows = np.concatenate([rows, rows, np.repeat(sharp_rows, around.size)])
    cells = np.concatenate([left / cell, right / cell, np.add.outer(sharp / cell, around).ravel()])
    own_edges = spread * _PREDICTION_EDGES
    edges = np.clip(cell * np.rint(cells), own_edges[0], own_edges[-1])
    rows = np.append(rows, np.repeat(every_row, own_edges.size))
    edges = np.append(edges, np.tile(own_edges, y.size))
    order = np.lexsort((edges, rows))
    rows, edges = rows[order], edges[order]
    is_panel = (np.diff(rows) == 0) & (np.diff(edges) > 0)
    return rows[1:][is_panel], edges[:-1][is_panel], edges[1:][is_panel]
