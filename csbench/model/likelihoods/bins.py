"""Measurements of which only the bin is known."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from csbench.errors import InputError, NotApplicable
from csbench.finite import real_array
from csbench.kernels.arrays import Array, read_only
from csbench.kernels.bins import in_bins, output_step
from csbench.model.likelihoods.base import Likelihood
from csbench.model.likelihoods.linear_model import LinearModel


@dataclass(frozen=True, eq=False)
class Bins(Likelihood):
    """`bins[:, 0] <= z + noise < bins[:, 1]`. Its y is already the best linear model."""

    bins: Array
    has_posterior = True

    def scores(self, p: Array, variance: float) -> tuple[Array, Array]:
        if self.noise_var is None:
            raise NotApplicable("There is no posterior without the analog_noise_var.")
        level, moments = variance + self.noise_var, np.empty((3, p.size))
        lower, upper = ((edges - p) / math.sqrt(level) for edges in self.bins.T)
        in_bins(lower, upper, moments)
        return moments[0] / math.sqrt(level), moments[1] / level

    def output_step(self, y: Array, variance: float, level: float, residual: Array) -> float:
        return output_step(self.bins, y, level**0.5, residual)

    def distances(self, p: Array, level: float) -> Array:
        return np.maximum(self.bins[:, 0] - p, p - self.bins[:, 1])

    def of_rows(self, rows: Array | slice) -> Self:
        return replace(self, y=self.y[rows], bins=read_only(self.bins[rows]))

    def scaled(self, scales: Array) -> Self:
        return replace(self, y=scales * self.y, bins=read_only(scales[:, None] * self.bins))

    def without_noise_level(self) -> "Bins":
        return Bins(self.y, LinearModel(None), None, self.bins)

    def revised(self, y: Array, noise_var: float | None) -> None:
        """A problem makes it anew from its own `bins`, if it still has them."""

    @property
    def exported(self) -> dict[str, Any]:
        return {"bins": self.bins, "analog_noise_var": self.noise_var}


def quantized_fields(bins: Array, signal_power: float, noise_var: float) -> dict[str, Any]:
    """A problem's fields for these bins. `signal_power` is the mean square of `A x`.

    Each bin's centroid is scaled up until its error is uncorrelated with `A x` (Bussgang's
    decomposition).
    """
    bins, centroids, total = read_only(bins), np.zeros(len(bins)), signal_power + noise_var
    gain = output_step(bins, read_only(centroids.copy()), math.sqrt(total) or 1.0, centroids)
    y, error_var = read_only(centroids / gain), noise_var + total * (1 / gain - 1)
    return {
        "y": y,
        "noise_var": error_var,
        "bins": bins,
        "analog_noise_var": noise_var,
        "likelihood": Bins(y, LinearModel(error_var), noise_var, bins),
    }


def checked_bins(value: Any, m: int) -> Array:
    bins = real_array("bins", value).astype(float, order="C")
    if bins.shape != (m, 2):
        raise InputError(f"bins must have shape ({m}, 2), for two edges each, not {bins.shape}.")
    if (wrong := np.flatnonzero(~(bins[:, 0] < bins[:, 1]))).size:
        raise InputError(f"Bin {wrong[0]} is {bins[wrong[0]]}: its lower edge must be the smaller.")
    return read_only(bins)
