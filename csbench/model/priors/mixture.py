"""A Gaussian mixture seen through the scalar channel: the form in which theory takes a prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.scalar import scalar_channel

_TABLE_SIZE = 5000


@dataclass(frozen=True)
class Mixture:
    """Entries drawn from `N(means[k], variances[k])` with probability `weights[k]`.

    Runs of `block_length` entries share a component, and must then have zero means. If the
    mixture is `labelled`, the estimator knows each entry's component.
    """

    weights: tuple[float, ...]
    means: tuple[float, ...]
    variances: tuple[float, ...]
    block_length: int = 1
    labelled: bool = False

    @cached_property
    def table(self) -> Array:
        """Rows of weights, means, variances and log weights, as the kernels take them."""
        table = np.array([self.weights, self.means, self.variances], float)
        table = table[:, table[0] > 0]
        table = table[:, np.argsort(table[1], kind="stable")]
        table[0] /= table[0].sum()
        return np.ascontiguousarray([*table, np.log(table[0])])

    @cached_property
    def cumulative_weights(self) -> Array:
        totals = np.cumsum(self.weights)
        return totals / totals[-1]

    @cached_property
    def mean(self) -> float:
        return float(self.table[0] @ self.table[1])

    @cached_property
    def variance(self) -> float:
        return float(self.table[0] @ (self.table[2] + (self.table[1] - self.mean) ** 2))

    @cached_property
    def power(self) -> float:
        return self.variance + self.mean**2

    @cached_property
    def continuous_weight(self) -> float:
        """The share of entries not drawn from a point mass: the information dimension."""
        return float(self.table[0, self.table[2] > 0].sum())

    def support(self, components: Array) -> Array:
        """Which entries are active: not zero, nor from the weaker of two zero-mean components."""
        return self._is_active[components]

    @cached_property
    def _is_active(self) -> Array:
        powers = np.square(self.means) + self.variances
        is_background = len(powers) == 2 and not any(self.means) and powers[0] != powers[1]
        return powers > (powers.min() if is_background else 0)

    def likeliest(self, x: Array) -> Array:
        """The component that each value most probably came from."""
        variances = np.maximum(self.variances, 1e-200 * self.power)
        with np.errstate(divide="ignore", over="ignore"):
            distances = (x[:, None] - self.means) ** 2 / variances
            return (distances + np.log(variances) - 2 * np.log(self.weights)).argmin(axis=1)

    def mmse(self, snr: Array) -> Array:
        if self.labelled:
            return (self.table[2] / (1 + snr[..., None] * self.table[2])) @ self.table[0]
        return self._integrate(snr, information=False)

    def mutual_information(self, snr: Array) -> Array:
        if self.labelled:
            return 0.5 * np.log1p(snr[..., None] * self.table[2]) @ self.table[0]
        return self._integrate(snr, information=True)

    def _integrate(self, snr: Array, information: bool) -> Array:
        points = np.array(snr, float, order="C").reshape(-1)
        out = np.empty_like(points)
        # A prior's own table is not worth compiling the parallel version for.
        work = 0.1 * points.size * len(self.weights) ** 2 * (points.size > _TABLE_SIZE)
        scalar_channel(self.table, self.block_length, information, points, out, microseconds=work)
        return out.reshape(snr.shape)
