"""Gaussian noise that is far stronger in a few of the measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from csbench.errors import NotApplicable, real_number
from csbench.kernels.arrays import Array
from csbench.model.channels.base import Channel, Power
from csbench.model.likelihoods.base import Likelihood
from csbench.model.likelihoods.information import Information
from csbench.model.likelihoods.linear_model import LinearModel
from csbench.model.registry import register_part

_MOST_RATIO = 1e12


@register_part("impulsive")
@dataclass(frozen=True)
class ImpulsiveChannel(Channel):
    """Gaussian noise, with `ratio` times the variance in a random `share` of the measurements."""

    bound_is_quick = True
    share: float = 0.05
    ratio: float = 1000.0

    def __post_init__(self) -> None:
        self._set(
            share=real_number("share", self.share, "from 0 to 1", lambda x: 0 <= x <= 1),
            ratio=real_number(
                "ratio", self.ratio, "from 1 to 1e12", lambda x: 1 <= x <= _MOST_RATIO
            ),
        )

    @property
    def notes(self) -> Sequence[str]:
        return [*super().notes, "The noise level and the SNR are those between the impulses."]

    def sample(self, z: Array, noise_var: float, rng: np.random.Generator) -> Array:
        noise = math.sqrt(noise_var) * rng.standard_normal(z.size)
        is_impulse = rng.random(z.size) < self.share
        return z + np.where(is_impulse, math.sqrt(self.ratio) * noise, noise)

    def log_likelihood(self, y: Array, z: Array, noise_var: float) -> Array:
        return np.logaddexp(*self.log_densities(y - z, noise_var, self.ratio * noise_var))

    def log_densities(self, residual: Array, quiet: float, loud: float) -> tuple[Array, Array]:
        """Those of a residual together with each kind of noise, given its variance under each."""
        with np.errstate(divide="ignore"):
            log_quiet, log_loud = np.log([1 - self.share, self.share])
        return (
            log_quiet - 0.5 * (residual**2 / quiet + math.log(2 * math.pi * quiet)),
            log_loud - 0.5 * (residual**2 / loud + math.log(2 * math.pi * loud)),
        )

    def scores(self, residual: Array, variance: float, noise_var: float) -> tuple[Array, Array]:
        """`Likelihood.scores`, where the residual is `y - p`."""
        quiet, loud = variance + noise_var, variance + self.ratio * noise_var
        log_quiet, log_loud = self.log_densities(residual, quiet, loud)
        log_density = np.logaddexp(log_quiet, log_loud)
        is_quiet, is_loud = np.exp(log_quiet - log_density), np.exp(log_loud - log_density)
        precision = is_quiet / quiet + is_loud / loud
        doubt = is_quiet * is_loud * (residual / quiet - residual / loud) ** 2
        return residual * precision, precision - doubt

    def likelihood(self, y: Array, noise_var: float, power: Power) -> Likelihood:
        total = noise_var * (1 + self.share * (self.ratio - 1))
        return _Impulses(y, LinearModel(total, raw_noise_var=total), noise_var, self)

    def information(self, power: float) -> Information:
        return _information(self)

    def robust_rate(self, continuous_weight: float) -> float:
        return continuous_weight

    def probe(self, rng: np.random.Generator) -> bytes:
        return self.sample(np.zeros(64), 1.0, rng).tobytes()


@dataclass(frozen=True, eq=False)
class _Impulses(Likelihood):
    channel: ImpulsiveChannel
    has_posterior = True

    def scores(self, p: Array, variance: float) -> tuple[Array, Array]:
        if self.noise_var is None:
            raise NotApplicable("There is no posterior without the analog_noise_var.")
        return self.channel.scores(self.y - p, variance, self.noise_var)


class _ImpulsiveInformation:
    """Beside Gaussian noise's, the level and the entropy depend only on `mse / noise_var`."""

    def __init__(self, channel: ImpulsiveChannel) -> None:
        from scipy.interpolate import make_interp_spline  # slow to import

        self._logs = np.arange(-30, math.log(channel.ratio) + 30, 0.1)
        rows = [_beside_gaussian(channel, math.exp(each)) for each in self._logs]
        self._table = make_interp_spline(self._logs, rows, k=7)

    def _look_up(self, mse: Array, noise_var: Array) -> Array:
        if np.any(noise_var == 0):
            raise NotApplicable("Without noise there are no impulses: use the gaussian channel.")
        logs = np.log(np.maximum(mse, 1e-20 * noise_var) / noise_var)
        return self._table(np.clip(logs, self._logs[0], self._logs[-1]))

    def level(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        return (mse + noise_var) * np.exp(self._look_up(mse, noise_var)[..., 0])

    def entropy(self, mse: Array, noise_var: Array, least_mse: float) -> Array:
        return self._look_up(mse, noise_var)[..., 1] + 0.5 * np.log(mse + noise_var)


_information = lru_cache(maxsize=256)(_ImpulsiveInformation)


def _beside_gaussian(channel: ImpulsiveChannel, mse: float) -> tuple[float, float]:
    """For unit noise: ln(level) and the entropy, less `ln(1 + mse)` and half of that."""
    quiet, loud = mse + 1, mse + channel.ratio
    # The trapezoid rule in t, where the residual goes as sinh(t), follows both widths.
    step = 0.02
    t = np.arange(step / 2, math.asinh(10 * math.sqrt(loud / quiet)), step)
    residual, weights = math.sqrt(quiet) * np.sinh(t), 2 * step * math.sqrt(quiet) * np.cosh(t)
    log_density = np.logaddexp(*channel.log_densities(residual, quiet, loud))
    weights *= np.exp(log_density)
    score, _ = channel.scores(residual, mse, 1.0)
    entropy = -(weights * log_density).sum()
    return -math.log(quiet * (weights * score**2).sum()), entropy - 0.5 * math.log(quiet)
