"""The posterior of any channel that has a log-likelihood, by quadrature."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.kernels.panels import TOP
from csbench.model.likelihoods.base import Likelihood
from csbench.model.likelihoods.law import Law, Sampled
from csbench.model.likelihoods.panels import Panels, tabulate

_LEAST_FALL = 1e-5  # in variance, that the quadrature's rounding leaves some digits of
_PILOT_SIZE = 256


@dataclass(frozen=True, eq=False)
class Tabulated(Likelihood):
    channel: Sampled
    power: float
    has_posterior = True

    @cached_property
    def _panels(self) -> Panels:
        if self.noise_var is None:
            raise NotApplicable("There is no posterior without the analog_noise_var.")
        law = Law.of(self.channel, self.noise_var, self.power)
        _require_peaks_are_found(law)
        panels = tabulate(law, self.y, law.deviation, with_tails=True)
        if not np.diff(panels.starts).all():
            raise law.refusal("gives some of these measurements no likelihood")
        return panels

    def output_step(self, y: Array, variance: float, level: float, residual: Array) -> float:
        if self._is_symmetric:
            raise NotApplicable(
                "The measurements say nothing of the sign of A x, so GAMP cannot leave zero."
            )
        return super().output_step(y, variance, level, residual)

    @cached_property
    def _is_symmetric(self) -> bool:
        return _is_symmetric(Law.of(self.channel, self.noise_var or 0, self.power))

    def scores(self, p: Array, variance: float) -> tuple[Array, Array]:
        rows = np.arange(p.size)
        variance = max(variance, 1e-24 * self.power)
        while True:
            _, mean, left = self._panels.moments(rows, p, math.sqrt(variance))
            if np.abs(1 - left).max() > _LEAST_FALL or variance > 1e-3 * self.power:
                return mean / math.sqrt(variance), (1 - left) / variance
            # Beside so wide a likelihood, the prediction's own width is of no account.
            variance *= 30


@lru_cache(maxsize=1024)
def _is_symmetric(law: Law) -> bool:
    y, z = law.draw(_PILOT_SIZE**2, np.random.default_rng(0))
    own = law.log_likelihood(y, z)
    return bool(np.isfinite(own).any()) and np.allclose(own, law.log_likelihood(y, -z), 0, 1e-9)


@lru_cache(maxsize=1024)
def _require_peaks_are_found(law: Law) -> None:
    """No z that gave a y may be likelier than all that the table of that y holds."""
    y, z = law.draw(_PILOT_SIZE, np.random.default_rng(0))
    own = law.log_likelihood(y, z)
    if not np.isfinite(own).any():
        raise law.no_density()
    panels, found = tabulate(law, y, law.deviation, with_tails=False), np.full(y.size, -np.inf)
    np.maximum.at(found, panels.rows, panels.bounds[:, TOP])
    if (own > found + 1).any():
        raise law.refusal("has a log_likelihood with peaks that the quadrature cannot find")
