"""Tanaka's equation, solved without iterating it.

With s the SNR of the equivalent scalar channel, the equation is explicit in the rate:

    rate = g(s) = noise_var s + h(s),    h(s) = s mmse(s)

h does not depend on the noise, so one table of it brackets every turning point of g, and each
stretch between turning points holds at most one root. Everything is then polished on the true
function. The variable throughout is u = ln s.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.theory.roots import find_root

_STEP = 0.04
# Central differences of eighth order.
_OFFSETS = _STEP * np.arange(-4, 5)
_FIRST = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / (840 * _STEP)
_SECOND = np.array([-9, 128, -1008, 8064, -14350, 8064, -1008, 128, -9]) / (5040 * _STEP**2)
_ROUNDING = 1e-9  # a slope of ln h below this is not told from zero
_UNDERFLOW = 1e-280


@dataclass(frozen=True)
class Turns:
    """The turning points of g, a row per noise level: maximum, minimum, maximum, ..., then NaN."""

    u: Array
    rate: Array


class Curve:
    """The function h of one scalar channel, and the roots and turning points that follow from it.

    Another equation overrides `rate_of`, `_measurement_energy`, `_bracket` and `turns`.
    """

    exact_recovery_wins = True
    """Whether, without noise, exact recovery has the least free energy wherever it is a root."""

    def __init__(self, mixture: ScalarChannel) -> None:
        self.mixture = mixture
        self.exact_rate = mixture.continuous_weight
        """The rate above which exact recovery is a root when there is no noise."""
        narrowest, widest = mixture.squared_scales
        # Below the table the prior is as good as Gaussian; above it, h has reached its limit.
        padded = np.arange(np.log(1e-3 / widest), np.log(1e32 / narrowest), _STEP)
        log_h = self._log_h(padded)
        self.u, self.h = padded[4:-4], np.exp(log_h[4:-4])
        self._s = np.exp(self.u)
        self._mse = self.h / self._s
        slope = np.correlate(log_h, _FIRST)
        falling = (slope < -_ROUNDING) & (self.h > _UNDERFLOW**0.5)
        self._descent = np.where(falling, -slope * self.h / self._s, 0.0)
        self._find_cusps()

    def _log_h(self, u: Array) -> Array:
        s = np.exp(u)
        return np.log(np.maximum(s * self.mixture.mmse(s), _UNDERFLOW))

    def rate(self, u: Array, noise_var: Array) -> Array:
        """g: the rate at which `e^u` is a fixed point."""
        s = np.exp(u)
        return self.rate_of(s, self.mixture.mmse(s), noise_var)

    def rate_of(self, s: Array, mse: Array, noise_var: Array) -> Array:
        return s * (noise_var + mse)

    def _measurement_energy(self, s: Array, rate: Array, noise_var: Array) -> Array:
        """`(R / 2)(eta - 1 - ln eta)`, less the terms without s: so it is finite without noise."""
        return 0.5 * (s * noise_var - rate * (1 + np.log(s)))

    def _bracket(self, rate: Array, noise_var: Array) -> tuple[Array, Array]:
        """Values of u between which all roots lie."""
        with np.errstate(divide="ignore"):
            largest = np.where(noise_var > 0, np.log(rate) - np.log(noise_var), self.u[-1])
        least = np.log(rate / (noise_var + self.mixture.variance))
        return least, np.minimum(largest, self.u[-1] + 300)

    def _derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        """The descent `-h'(s)`, and the first two derivatives of ln h in u."""
        log_h = self._log_h(u[:, None] + _OFFSETS)
        centred = log_h - log_h[:, 4:5]
        slope = centred @ _FIRST
        return -slope * np.exp(log_h[:, 4] - u), slope, centred @ _SECOND

    def _find_cusps(self) -> None:
        """Each peak of the descent is a cusp: at less noise than its height, g folds there."""
        descent = self._descent
        peaks = 1 + np.flatnonzero((descent[1:-1] > descent[:-2]) & (descent[1:-1] >= descent[2:]))

        def curvature(u: Array, _: Array) -> Array:
            _, first, second = self._derivatives(u)
            return second + first * (first - 1)

        self.cusp_u = find_root(curvature, self.u[peaks - 1], self.u[peaks + 1], tolerance=1e-9)
        self.cusp_noise_var = self._derivatives(self.cusp_u)[0]
        ends = [0, *peaks, descent.size]
        valleys = [a + np.argmin(descent[a:b]) for a, b in itertools.pairwise(ends)]
        # Each side of each peak, as points in order of rising descent.
        self._flanks = []
        for index, peak in enumerate(peaks):
            for side in (np.arange(valleys[index], peak), np.arange(valleys[index + 1], peak, -1)):
                heights = np.append(descent[side], self.cusp_noise_var[index])
                points = np.append(self.u[side], self.cusp_u[index])
                self._flanks.append((points, np.maximum.accumulate(heights)))

    def turns(self, noise_var: Array) -> Turns:
        """Where g turns, which is where the descent of h equals the noise variance."""
        levels, row = np.unique(noise_var, return_inverse=True)
        u = np.full((levels.size, len(self._flanks)), np.nan)
        other_end = u.copy()
        for column, (points, heights) in enumerate(self._flanks):
            above = np.searchsorted(heights, levels, side="right")
            crosses = (above > 0) & (above < heights.size)
            u[crosses, column] = points[above[crosses] - 1]
            other_end[crosses, column] = points[above[crosses]]
        found = ~np.isnan(u)
        noise = np.broadcast_to(levels[:, None], u.shape)[found]
        sign = np.sign(other_end - u)[found]
        u[found] = find_root(
            lambda at, which: sign[which] * (self._derivatives(at)[0] - noise[which]),
            np.minimum(u, other_end)[found],
            np.maximum(u, other_end)[found],
            tolerance=1e-8,
        )
        u.sort(axis=1)
        found = ~np.isnan(u)
        rates = np.full_like(u, np.nan)
        rates[found] = self.rate(u[found], noise)
        # Without noise, a last descent goes on for ever, towards the continuous weight.
        limit = self.mixture.continuous_weight
        rates[(levels[:, None] == 0) & np.isclose(rates, limit, rtol=1e-7, atol=1e-100)] = limit
        return Turns(u[row], rates[row])

    def roots(self, rate: Array, noise_var: Array, turns: Turns, stable: bool = True) -> Array:
        """The s of the root on each rising (or falling) stretch of g, and NaN where it has none.

        Exact recovery without noise is a root at infinity.
        """
        cells = rate.size
        ends = np.column_stack([np.full(cells, -np.inf), turns.u, np.full(cells, np.nan)])
        heights = np.column_stack([np.zeros(cells), turns.rate, np.full(cells, np.nan)])
        last = np.isnan(ends).argmax(axis=1)
        ends[np.arange(cells), last] = heights[np.arange(cells), last] = np.inf
        first, sign = (0, 1) if stable else (1, -1)
        left, right = slice(first, -1, 2), slice(first + 1, None, 2)
        bottom, top = (heights[:, side] for side in (left, right)[::sign])
        found = (bottom < rate[:, None]) & (rate[:, None] <= top)
        cell = np.nonzero(found)[0]
        rate, noise_var = rate[cell], noise_var[cell]
        low, high = ends[:, left][found], ends[:, right][found]

        limit = self.exact_rate * (1 - 1e-15)
        finite = (noise_var > 0) | (high < np.inf) | (rate < limit)
        s = np.full(cell.size, np.inf)
        s[finite] = np.exp(self._polish(sign, *(a[finite] for a in (rate, noise_var, low, high))))
        roots = np.full(found.shape, np.nan)
        roots[found] = s
        return roots

    def _polish(self, sign: int, rate: Array, noise_var: Array, low: Array, high: Array) -> Array:
        least, largest = self._bracket(rate, noise_var)
        low = np.maximum(low, least)
        high = np.maximum(low, np.minimum(high, largest))

        def tabulated(index: Array) -> Array:
            return self.rate_of(self._s[index], self._mse[index], noise_var)

        # Bisect in the table, which is nearly free, for a guess and a slope.
        below = np.clip((low - self.u[0]) // _STEP, 0, self.u.size - 2).astype(np.intp)
        above = np.clip((high - self.u[0]) // _STEP + 1, 1, self.u.size - 1).astype(np.intp)
        for _ in range(int(np.max(above - below, initial=0)).bit_length()):
            middle = (below + above) >> 1
            short = (tabulated(middle) < rate) == (sign > 0)
            below, above = np.where(short, middle, below), np.where(short, above, middle)
        with np.errstate(all="ignore"):
            start = tabulated(below)
            slope = np.log(tabulated(below + 1) / start) / _STEP
            guess = np.nan_to_num(self.u[below] + np.log(rate / start) / slope)
        return find_root(
            lambda u, which: sign * (self.rate(u, noise_var[which]) / rate[which] - 1),
            low,
            high,
            guess=guess,
            slope=sign * slope,
        )

    def mse(self, s: Array) -> Array:
        """The scalar MMSE at roots, which may be infinite."""
        finite = np.isfinite(s)
        mse = np.zeros_like(s)
        mse[finite] = self.mixture.mmse(s[finite])
        return mse

    def free_energy(self, s: Array, rate: Array, noise_var: Array) -> Array:
        """At each root, less a constant of its row.

        It is infinite for a missing root, so that the least is the right one.
        """
        energy = np.where(np.isnan(s), np.inf, -np.inf)
        finite = np.isfinite(s)
        cell, s = np.nonzero(finite)[0], s[finite]
        information = self.mixture.mutual_information(s)
        energy[finite] = information + self._measurement_energy(s, rate[cell], noise_var[cell])
        return energy


@lru_cache(maxsize=256)
def curve_of(mixture: ScalarChannel) -> Curve:
    return Curve(mixture)
