"""Fixed-point equations other than Tanaka's, as curves `rate = g(s)` that share its root finding.

Their noise does not separate from the prior, so g is scanned for its turning points at each noise
level. A fold narrower than the table's step, right beside a cusp, goes unseen.
"""

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.scalar_channel import ScalarChannel
from csbench.theory.curve import Curve, Turns, curve_of
from csbench.theory.roots import find_root

_FLAT = 1e-10  # a fall of ln g, in one step of the table, that is not told from none
_OFFSET = 1e-3
_LEAST_MSE = 1e-200  # of the prior's variance


class ScannedCurve(Curve):
    def __init__(self, mixture: ScalarChannel) -> None:
        tabulated = curve_of(mixture)  # which is cached, and has the same scalar MMSEs
        self.mixture, self.exact_rate = mixture, tabulated.exact_rate
        self.u, self._s, self._mse = tabulated.u, tabulated._s, tabulated._mse
        self.least_mse = _LEAST_MSE * mixture.variance

    def _bracket(self, rate: Array, noise_var: Array) -> tuple[Array, Array]:
        return np.full(rate.size, self.u[0] - 200), np.full(rate.size, self.u[-1] + 200)

    def turns(self, noise_var: Array) -> Turns:
        levels, row = np.unique(noise_var, return_inverse=True)
        places = []
        for level in levels:
            rates = self.rate_of(self._s, self._mse, np.full(self.u.size, level))
            falling = np.diff(np.log(rates)) < -_FLAT
            falling[[0, -1]] = False
            places.append(1 + np.flatnonzero(np.diff(falling)))
        counts = np.array([each.size for each in places], int)
        found = np.arange(counts.max(initial=0)) < counts[:, None]
        level, column = np.nonzero(found)
        noise, index = levels[level], np.concatenate([np.zeros(0, int), *places])
        sign = np.where(column % 2, 1, -1)

        def slope(u: Array, which: Array) -> Array:
            after, before = (self.rate(u + step, noise[which]) for step in (_OFFSET, -_OFFSET))
            return sign[which] * np.log(after / before)

        u, rates = np.full((2, *found.shape), np.nan)
        u[found] = find_root(slope, self.u[index - 1], self.u[index + 1], tolerance=1e-7)
        rates[found] = self.rate(u[found], noise)
        return Turns(u[row], rates[row])
