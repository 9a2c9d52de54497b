"""What the measurements of one problem say about `z = A x`."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.model.likelihoods.linear_model import LinearModel

_LEAST_CURVATURE = 0.25  # of the mean of its positive part
_LEAST_KEPT = 1e-12


@dataclass(frozen=True, eq=False)
class Likelihood:
    """This class has only the best linear model. A subclass adds `scores`, and so a posterior."""

    y: Array
    linear: LinearModel
    noise_var: float | None
    """The channel's own noise level, as the algorithm is told it."""
    has_posterior: ClassVar[bool] = False

    def scores(self, p: Array, variance: float) -> tuple[Array, Array]:
        """`g = d ln P(y | p) / dp` and `-dg / dp` for each measurement, if `z ~ N(p, variance)`."""
        raise NotApplicable(
            "There is no posterior: the channel has no log_likelihood, or the algorithm is not "
            "told the noise level."
        )

    def posterior(self, p: Any, variance: float) -> tuple[Array, Array]:
        """The mean and variance of each entry of z, if it was `N(p, variance)` before y."""
        p = np.full(self.y.shape, p, float)
        score, curvature = self.scores(p, variance)
        return p + variance * score, np.maximum(variance - variance**2 * curvature, 0)

    def output_step(self, y: Array, variance: float, level: float, residual: Array) -> float:
        """GAMP's, in place: from `y - p` to `level g`. It returns `level` times the mean curvature.

        `level` is the variance plus the noise's, so Gaussian noise would change nothing and give 1.
        """
        score, curvature = self.scores(y - residual, max(variance, 1e-12 * level))
        residual[:] = level * score
        # Outliers curve the other way, and in a poor iterate they can cancel all the rest.
        mean = max(curvature.mean(), _LEAST_CURVATURE * np.maximum(curvature, 0).mean())
        return max(level * float(mean), _LEAST_KEPT)

    def distances(self, p: Array, level: float) -> Array:
        """How far these predictions are from fitting, as `level |g|` measures it in GAMP."""
        variance = max(level - (self.noise_var or 0), 1e-6 * level)
        return level * np.abs(self.scores(p, variance)[0])

    def of_rows(self, rows: Array | slice) -> Self:
        return replace(self, y=self.y[rows])

    def scaled(self, scales: Array) -> Self:
        """That of `scales * z`."""
        if self.has_posterior and (scales != 1).any():
            raise NotApplicable("The matrix's rows differ too much in size for this channel.")
        return self

    def without_noise_level(self) -> "Likelihood":
        """What is left for an algorithm that is told nothing."""
        linear = replace(self.linear, noise_var=None, raw_noise_var=None)
        return Likelihood(self.y, linear, None)

    def revised(self, y: Array, noise_var: float | None) -> "Likelihood | None":
        """For a problem that is made from another one, perhaps with these fields changed."""
        return replace(self, y=y, noise_var=noise_var)

    @property
    def exported(self) -> dict[str, Any]:
        """What a solver that runs elsewhere needs, beside `y` and `noise_var`."""
        arrays: dict[str, Any] = {"analog_noise_var": self.noise_var}
        if self.linear.why_none is None:
            arrays["linear_y"] = (self.y - self.linear.offset) / self.linear.gain
            arrays["linear_noise_var"] = self.linear.noise_var
        return arrays
