"""One step of the root finder, for every bracket that is still open."""

import math

from csbench.kernels.arrays import Array
from csbench.kernels.jit import strict_kernel

# The rows of `state`. Until the first step, `LAST_VALUE` holds a guess of the slope.
X, LOW, HIGH, LAST_X, LAST_VALUE, LAST_STEP, OLDER_STEP = range(ROWS := 7)


@strict_kernel
def advance(
    state: Array, which: Array, values: Array, is_first: bool, tolerance: float, roots: Array
) -> int:
    """Take in the values at `state[X]`. Open brackets move to the front, and are counted."""
    still_open = 0
    for i in range(values.size):
        x, value, last_step = state[X, i], values[i], state[LAST_STEP, i]
        low, high = (x, state[HIGH, i]) if value < 0 else (state[LOW, i], x)
        slope = state[LAST_VALUE, i]
        if not is_first:
            slope = (value - slope) / (x - state[LAST_X, i])
        target = x - value / slope
        if value == 0:
            target = x
        elif not (low <= target <= high and abs(target - x) <= 0.5 * state[OLDER_STEP, i]):
            target = 0.5 * (low + high)
        elif abs(target - x) <= tolerance and last_step > math.sqrt(math.sqrt(tolerance)):
            # A secant from a distant point can be short merely because the function is steep there.
            target = x + (2 if value < 0 else -2) * tolerance
        roots[which[i]] = target
        if abs(target - x) > tolerance:
            own = state[:, still_open]
            own[X], own[LOW], own[HIGH], own[LAST_X], own[LAST_VALUE] = target, low, high, x, value
            own[LAST_STEP], own[OLDER_STEP], which[still_open] = (
                abs(target - x),
                last_step,
                which[i],
            )
            still_open += 1
    return still_open
