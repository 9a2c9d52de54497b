"""A scalar MMSE that is costly to integrate, as a spline in `u = ln snr`.

The information follows from `dI / du = h / 2`, where `h = snr mmse`.
"""

from collections.abc import Callable

import numpy as np

from csbench.kernels.arrays import Array
from csbench.model.priors.scalar_channel import ScalarChannel

_STEP = 0.2
_DEGREE = 7
_LEAST_SNR, _MOST_SNR = 1e-7, 1e14  # over the inverses of the widest and narrowest squared scales
_CONTINUED = _STEP * np.arange(1, 400)


class TabulatedMmse:
    def __init__(self, channel: ScalarChannel, integrate: Callable[[float], float]) -> None:
        from scipy.interpolate import make_interp_spline  # slow to import

        narrowest, widest = channel.squared_scales
        u = np.arange(np.log(_LEAST_SNR / widest), np.log(_MOST_SNR / narrowest), _STEP)
        h = np.array([snr * integrate(snr) for snr in np.exp(u)])
        h = np.append(h, _approach(h, channel.continuous_weight))
        u = np.append(u, u[-1] + _CONTINUED)
        self._variance, self._ends, self._limit = channel.variance, (u[0], u[-1]), h[-1]
        # The MMSE over a Gaussian's is constant beyond both ends of the table.
        over_gaussian = h * (1 + np.exp(-u) / channel.variance)
        self._log_over_gaussian = make_interp_spline(u, np.log(over_gaussian), k=_DEGREE)
        self._information = make_interp_spline(u, h / 2, k=_DEGREE).antiderivative()

    def mmse(self, snr: Array) -> Array:
        u = np.clip(np.log(np.maximum(snr, 1e-300)), *self._ends)
        return np.exp(self._log_over_gaussian(u)) / (snr + 1 / self._variance)

    def mutual_information(self, snr: Array) -> Array:
        u, (first, last) = np.log(np.maximum(snr, 1e-300)), self._ends
        below = 0.5 * np.log1p(self._variance * np.minimum(snr, np.exp(first)))
        above = 0.5 * self._limit * np.maximum(u - last, 0)
        return below + self._information(np.clip(u, first, last)) + above


def _approach(h: Array, limit: float) -> Array:
    """h nears its limit as a power of the SNR. Integrating further would lose that to rounding."""
    before, last = h[-2:] - limit
    power = np.log(before / last) / _STEP if before * last > 0 else 1.0
    return limit + last * np.exp(-np.clip(power, 0.1, 1) * _CONTINUED)
