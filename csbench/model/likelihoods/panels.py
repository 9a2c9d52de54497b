"""Each measurement's log-likelihood as a piecewise polynomial in z, found once by bisection.

Its log shows the way to a peak from far off, however narrow that is. Once it is tabulated, the
posterior for any prediction and any variance needs no further call of the channel.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from csbench.kernels import panels as rules
from csbench.kernels.arrays import Array
from csbench.model.likelihoods.law import Law

# The nodes include both ends, so that neither a jump nor a peak at an edge is missed.
_NODES = chebyshev.chebpts2(13)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, 12))
_TO_LAST_TERMS = np.linalg.inv(chebyshev.chebvander(_NODES, 12))[-2:]
_FIRST_EDGES = np.array([-8.0, -3, 0, 3, 8])  # deviations of z
_REACH = 32  # deviations of z
_EXACT = 1e-8  # nats
_NEGLIGIBLE = 25.0  # nats under the row's heaviest panel
_MOST_PANELS = 1000  # for each measurement, on average
_ROWS_AT_ONCE = 1024
_PILOT_SIZE, _PILOT_REACH, _NEIGHBOURS = 2**17, 6.5, 16


@dataclass(frozen=True)
class Panels:
    """As `kernels.panels.posteriors` takes them."""

    starts: Array
    bounds: Array
    coefficients: Array

    @property
    def rows(self) -> Array:
        """The measurement that each panel belongs to."""
        return np.repeat(np.arange(self.starts.size - 1), np.diff(self.starts))

    def moments(self, rows: Array, p: Array, deviation: float) -> Array:
        """`ln P(y | p)`, and the posterior mean and variance of `(z - p) / deviation`."""
        out = np.empty((3, p.size))
        rules.posteriors(self.starts, self.bounds, self.coefficients, rows, p, deviation, out)
        return out


def tabulate(law: Law, y: Array, deviation: float, with_tails: bool) -> Panels:
    """`deviation` is that of z. The tails matter only to predictions that are far too confident."""
    parts = [
        _tabulate_rows(law, y[first : first + _ROWS_AT_ONCE], deviation, with_tails)
        for first in range(0, y.size, _ROWS_AT_ONCE)
    ]
    counts, bounds, coefficients = (np.concatenate(each) for each in zip(*parts, strict=True))
    return Panels(np.append(0, np.cumsum(counts)), bounds, coefficients)


_SURVEY = np.dtype(
    [("row", np.intp), ("index", np.intp)]
    + [(name, float) for name in ("left", "right", "bottom", "top", "error", "mass", "most_mass")]
)


def _tabulate_rows(
    law: Law, y: Array, deviation: float, with_tails: bool
) -> tuple[Array, Array, Array]:
    first = np.tile(deviation * _FIRST_EDGES, (y.size, 1))
    reach = np.maximum(_REACH * deviation, 2 * np.abs(y))
    # A narrow peak on a wide one shows only from close by, so the likely places are edges.
    edges = np.column_stack([first, -reach, reach, y, _likeliest_in_pilot(law, y)])
    edges.sort(axis=1)
    row, column = np.nonzero(np.diff(edges) > 0)
    left, right = edges[row, column], edges[row, column + 1]
    panels, values, count = np.empty(0, _SURVEY), [], 0
    while row.size:
        if count > 2 * _MOST_PANELS * y.size:
            raise law.refusal("has a log_likelihood too rough or too narrow for the quadrature")
        z = 0.5 * (left[:, None] * (1 - _NODES) + right[:, None] * (1 + _NODES))
        values.append(law.log_likelihood(y[row, None], z))
        panels = np.concatenate([panels, _survey(row, left, right, values[-1], count)])
        count += row.size
        heaviest = np.full(y.size, -1e300)
        np.maximum.at(heaviest, panels["row"], panels["mass"])
        is_coarse = _is_coarse(panels, heaviest)
        coarse, panels = panels[is_coarse], panels[~is_coarse]
        middle = (coarse["left"] + coarse["right"]) / 2
        row = np.tile(coarse["row"], 2)
        left, right = np.append(coarse["left"], middle), np.append(middle, coarse["right"])

    depth = heaviest[panels["row"]] - panels["mass"]
    is_kept = panels["error"] < 1 + 0.01 * depth
    if not with_tails:
        is_kept &= depth < _NEGLIGIBLE
    panels = panels[is_kept]
    panels = panels[np.lexsort((panels["left"], panels["row"]))]
    heights = np.concatenate(values)[panels["index"]] - panels["top"][:, None]
    bounds = np.column_stack([panels[name] for name in ("left", "right", "bottom", "top")])
    coefficients = np.einsum("pn,cn->pc", heights, _TO_POWERS, order="C")
    return np.bincount(panels["row"], minlength=y.size), bounds, coefficients


@lru_cache(maxsize=4)
def _pilot(law: Law) -> tuple[Array, Array]:
    """Pairs of y and z, in order of y."""
    z = law.deviation * np.linspace(-_PILOT_REACH, _PILOT_REACH, _PILOT_SIZE)
    y = law.sample(z, np.random.default_rng(0))
    order = np.argsort(y, kind="stable")
    return y[order], z[order]


def _likeliest_in_pilot(law: Law, y: Array) -> Array:
    """For each y, the best of the z from which the sampler drew about that value."""
    pilot_y, pilot_z = _pilot(law)
    near = np.add.outer(pilot_y.searchsorted(y), np.arange(_NEIGHBOURS) - _NEIGHBOURS // 2)
    z = pilot_z.take(near, mode="clip")
    return z[np.arange(y.size), law.log_likelihood(y[:, None], z).argmax(axis=1)]


def _survey(row: Array, left: Array, right: Array, values: Array, first_index: int) -> Array:
    """What bisection needs to know of new panels. Masses are logs."""
    panels, each = np.empty(row.size, _SURVEY), np.arange(row.size)
    panels["row"], panels["index"] = row, first_index + each
    panels["left"], panels["right"] = left, right
    best = values.argmax(axis=1)
    top, bottom = values[each, best], values.min(axis=1)
    before, after = np.maximum(best - 1, 0), np.minimum(best + 1, _NODES.size - 1)
    with np.errstate(all="ignore"):
        last_terms = np.einsum("pn,cn->cp", values - top[:, None], _TO_LAST_TERMS)
        # A peak between the nodes can stand above the best of them, by about the fall beside it.
        fall = top - np.minimum(values[each, before], values[each, after])
        panels["error"] = np.where(bottom > -1e100, np.abs(last_terms).sum(axis=0), np.inf)
        panels["bottom"], panels["top"], panels["mass"] = bottom, top, top + np.log(right - left)
        panels["most_mass"] = panels["mass"] + np.where(np.isfinite(fall), 2 * fall, 0)
    return panels


def _is_coarse(panels: Array, heaviest: Array) -> Array:
    left, right, error = panels["left"], panels["right"], panels["error"]
    size = np.maximum(-left, right)
    with np.errstate(all="ignore"):
        # No halving helps against the rounding of the log-likelihood, or of z itself.
        fall = np.where(np.isfinite(error), panels["top"] - panels["bottom"], 0)
        rounding = 1e-12 * np.abs(panels["top"]) + 1e-15 * fall * size / (right - left)
    is_steep = fall > rules.STEEPEST + rounding
    relative_error = np.where(is_steep, 1, np.clip(error, _EXACT, 1))
    matters = panels["most_mass"] + np.log(relative_error) > heaviest[panels["row"]] - _NEGLIGIBLE
    can_split = right - left > 1e-14 * size + 1e-250
    return (is_steep | (error > _EXACT + rounding)) & matters & can_split
