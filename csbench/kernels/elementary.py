"""Elementary functions that vectorise well. Numba's `exp` calls the C library for each element."""

import math

import numpy as np

from csbench.kernels.jit import inline_helper

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts, the first with enough trailing zeros that its multiples are exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
_C = tuple(1 / math.factorial(k) for k in range(14))
_UNDERFLOW = -700.0


@inline_helper
def larger(a: float, b: float) -> float:
    """One instruction, where `max` and `fmax` spend more on NaN. With a NaN, it is `b`."""
    return a if a > b else b


@inline_helper
def exp(x: float) -> float:
    """`e^x` to a few units of rounding, for x below 700. It is exactly 0 below -700."""
    clamped = larger(x, _UNDERFLOW)
    k = np.rint(clamped * _LOG2_E)
    r = (clamped - k * _LN2_HIGH) - k * _LN2_LOW
    # Estrin's scheme: short dependency chains keep the multipliers busy.
    r2 = r * r
    r4 = r2 * r2
    low = (_C[2] + _C[3] * r) + r2 * (_C[4] + _C[5] * r)
    middle = (_C[6] + _C[7] * r) + r2 * (_C[8] + _C[9] * r)
    high = (_C[10] + _C[11] * r) + r2 * (_C[12] + _C[13] * r)
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    # Adding 2^52 leaves the biased exponent in the low bits.
    power_of_two = np.int64(np.float64(k + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)
    return series * power_of_two if x > _UNDERFLOW else 0.0
