"""The best linear model of a channel, by Bussgang's decomposition."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from csbench.kernels.arrays import Array

Sampler = Callable[[Array, np.random.Generator], Array]

_SAMPLES = 2**18
_CHANCE = 5  # standard errors


@dataclass(frozen=True)
class LinearModel:
    """`(y - offset) / gain = A x + error`, where the error is uncorrelated with `A x`."""

    noise_var: float | None
    """The variance of that error."""
    gain: float = 1.0
    offset: float = 0.0
    raw_noise_var: float | None = None
    """The mean square of `y - A x`, if it is finite."""
    why_none: str | None = None


def fitted(sample: Sampler, power: float) -> LinearModel:
    """By least squares on a fixed sample, in which `A x` is Gaussian with this mean square."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal(_SAMPLES)
    z = math.sqrt(power) * (z - z.mean()) / z.std()
    y = sample(z, rng)
    gain, offset = float(np.mean(y * z) / power), float(y.mean())
    error = y - offset - gain * z
    if _has_no_variance(error):
        return LinearModel(None, why_none="its errors have tails too heavy for a finite variance")
    raw_noise_var = float(np.square(y - z).mean())
    gain_doubt = _CHANCE * np.std(error * z) / power / math.sqrt(_SAMPLES)
    offset_doubt = _CHANCE * np.std(error) / math.sqrt(_SAMPLES)
    if abs(gain - 1) <= gain_doubt and abs(offset) <= offset_doubt:
        return LinearModel(raw_noise_var, raw_noise_var=raw_noise_var)  # the noise is only added
    if abs(gain) <= gain_doubt:
        why_none = "its measurements are uncorrelated with A x"
        return LinearModel(None, raw_noise_var=raw_noise_var, why_none=why_none)
    return LinearModel(float(np.var(error)) / gain**2, gain, offset, raw_noise_var)


def _has_no_variance(error: Array) -> bool:
    """Whether Hill's estimate of the tail's index is about 2 or less.

    Rare outliers look like such a tail among the largest 400 errors, but not among the largest 25.
    """
    logs = np.log(np.sort(np.abs(error))[-401:] + 1e-300)
    return bool(np.mean(logs[1:] - logs[0]) > 1 / 2.2 and np.mean(logs[-25:] - logs[-26]) > 1 / 3.5)
