"""What knowing a Gaussian value's bin says about it."""

import math

from csbench.kernels.arrays import Array
from csbench.kernels.jit import helper, kernel

_NO_LIMIT = 1e100
_SERIES_FROM = 30.0  # deviations, beyond which the tail's probability nears underflow
_CERTAIN_FROM = 1e3  # deviations, beyond which the variance left is under 1e-6
_ROOT_2, _ROOT_2_PI = math.sqrt(2), math.sqrt(2 * math.pi)


@helper
def _tail_over_density(z: float) -> float:
    w = 1 / (z * z)
    return (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))) / z


@helper
def _in_bin(lower: float, upper: float) -> tuple[float, float, float]:
    """For a standard normal between the edges: its mean, its fall in variance, and the probability.

    All is relative to the density at the nearer edge, so a bin any distance out in a tail neither
    underflows nor cancels.
    """
    lower, upper = max(lower, -_NO_LIMIT), min(upper, _NO_LIMIT)
    sign, near, far = (-1.0, -upper, -lower) if lower + upper < 0 else (1.0, lower, upper)
    near = max(near, -9.0)  # that far inside a bin, its edges no longer matter
    density = math.exp(-0.5 * near * near) / _ROOT_2_PI
    exponent = -0.5 * (far - near) * (far + near)
    ratio = math.exp(exponent)
    if near < _SERIES_FROM:
        mass = 0.5 * (math.erfc(near / _ROOT_2) - math.erfc(far / _ROOT_2)) / density
    else:
        mass = _tail_over_density(near) - ratio * _tail_over_density(far)
    mass = max(mass, 1e-300)
    mean = min(max((1 - ratio if ratio < 0.9 else -math.expm1(exponent)) / mass, near), far)
    fall = min(max(mean * mean - (near - ratio * far) / mass, 0.0), 1.0)
    return sign * mean, fall if near < _CERTAIN_FROM else 1.0, mass * density


@kernel
def in_bins(lower: Array, upper: Array, out: Array) -> None:
    """The rows of `out` get each bin's mean, fall in variance, and probability."""
    for i in range(lower.size):
        out[0, i], out[1, i], out[2, i] = _in_bin(lower[i], upper[i])


@kernel
def output_step(bins: Array, y: Array, deviation: float, z: Array) -> float:
    """From `z = y - prediction`, to how far each measurement's bin moves that prediction.

    Returns the share of their information that the bins keep.
    """
    kept = 0.0
    for i in range(z.size):
        prediction = y[i] - z[i]
        lower, upper = (bins[i, 0] - prediction) / deviation, (bins[i, 1] - prediction) / deviation
        shift, fall, _ = _in_bin(lower, upper)
        z[i], kept = deviation * shift, kept + fall
    return max(kept / z.size, 1e-12)
