"""A Gaussian mixture, as a `ScalarChannel`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.finite import finite_array
from csbench.kernels.arrays import Array
from csbench.kernels.denoise import chance_of_components, denoise_entries
from csbench.kernels.scalar import scalar_channel
from csbench.model.checks import non_negative_array, probabilities

MAX_COMPONENTS = 64
_TABLE_SIZE = 5000


@dataclass(frozen=True)
class Mixture:
    """Entries drawn from `N(means[k], variances[k])` with probability `weights[k]`.

    Runs of `block_length` entries share a component, and must then have zero means. If the
    mixture is `labelled`, the estimator knows each entry's component.
    """

    weights: Sequence[float] | Array
    means: Sequence[float] | Array
    variances: Sequence[float] | Array
    block_length: int = 1
    labelled: bool = False

    def __post_init__(self) -> None:
        weights = probabilities("weights", self.weights)
        means = finite_array("means", self.means)
        variances = non_negative_array("variances", self.variances)
        if not means.shape == variances.shape == (len(weights),):
            raise InputError(
                "weights, means and variances must be lists of one length, not "
                f"{len(weights)}, {means.size} and {variances.size}."
            )
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "means", tuple(means.tolist()))
        object.__setattr__(self, "variances", tuple(variances.tolist()))

    def check_as_claim(self) -> None:
        if (count := len(self.weights)) > MAX_COMPONENTS:
            raise InputError(f"A mixture may have {MAX_COMPONENTS} components, not {count}.")
        if not self.variance > 1e-30 * self.power:
            raise InputError("The mixture is a single point mass, so there is nothing to estimate.")
        if self.block_length != 1 or self.labelled:
            raise InputError("A prior can claim only a mixture of independent entries.")

    @cached_property
    def _order(self) -> Array:
        """The components that can occur, by ascending mean."""
        order = np.argsort(self.means, kind="stable")
        return order[np.array(self.weights)[order] > 0]

    @cached_property
    def table(self) -> Array:
        """Rows of weights, means, variances and log weights, as the kernels take them."""
        table = np.array([self.weights, self.means, self.variances], float)[:, self._order]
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

    @property
    def squared_scales(self) -> tuple[float, float]:
        _, means, variances, _ = self.table
        widest = (variances.max() + np.ptp(means) ** 2) * self.block_length
        scales = np.concatenate([variances, np.diff(means) ** 2])
        return max(scales[scales > 0].min(initial=widest), 1e-60 * widest), widest

    @property
    def as_mixture(self) -> "Mixture":
        return self

    @property
    def given_component(self) -> "Mixture":
        return replace(self, means=(0.0,) * len(self.means), labelled=True)

    @property
    def exported(self) -> dict[str, Any]:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    def cdf(self, x: Array) -> Array:
        from scipy.special import ndtr  # slow to import

        weights, means, variances, _ = self.table
        return ndtr((x[:, None] - means) / np.sqrt(variances + 1e-200 * self.power)) @ weights

    def denoiser(self, r: Array, snr: Array, mean: Array, variance: Array) -> Callable[[], None]:
        table = self.table
        arrays = r.ravel(), snr.ravel(), mean.ravel(), variance.ravel()
        return partial(denoise_entries.sized(0.003 * r.size * table.shape[1]), table, *arrays)

    def nonzero_probability(self, r: Array, snr: Array) -> Array:
        return chance_of_components(self.table, self.table[1:3].any(axis=0), r, snr)

    def support_probability(self, r: Array, snr: Array) -> Array:
        return chance_of_components(self.table, self.support(self._order), r, snr)

    def log_pattern_priors(self, blocks: int) -> Array | None:
        """As `Prior.log_pattern_priors`, for independent blocks."""
        from scipy.special import xlogy  # slow to import

        if len(self.weights) != 2 or any(self.means):
            return None
        (_, off), (_, on) = sorted(zip(self.variances, self.weights, strict=True))
        active = np.arange(blocks + 1)
        return xlogy(active, on) + xlogy(blocks - active, off)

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
