"""The one root finder, vectorised over many brackets.

SciPy's elementwise one needs twice the evaluations, since it cannot use a good first guess.
"""

from collections.abc import Callable

import numpy as np

from csbench.kernels.arrays import Array

_MAX_STEPS = 200


def find_root(
    function: Callable[[Array, Array], Array],
    low: Array,
    high: Array,
    *,
    guess: Array | None = None,
    slope: Array | float = np.nan,
    tolerance: float = 1e-10,
) -> Array:
    """Where a function rises through zero in each bracket, or the end at which it comes nearest.

    `function(x, which)` evaluates the brackets whose indices are `which`. Steps are secants (the
    first uses `slope`), replaced by bisection when they leave the bracket or fail to shrink.
    """
    x = 0.5 * (low + high) if guess is None else np.clip(guess, low, high)
    roots, which = np.empty_like(x), np.arange(x.size)
    last_x = last_value = np.full_like(x, np.nan)
    last_step = older_step = np.full_like(x, np.inf)
    for count in range(_MAX_STEPS):
        if not which.size:
            return roots
        value = function(x, which)
        below = value < 0
        low, high = np.where(below, x, low), np.where(below, high, x)
        with np.errstate(all="ignore"):
            if count:
                slope = (value - last_value) / (x - last_x)
            target = x - value / slope
        trusted = (low <= target) & (target <= high) & (np.abs(target - x) <= 0.5 * older_step)
        # A secant from a distant point can be short merely because the function is steep there.
        unproven = trusted & (np.abs(target - x) <= tolerance) & (last_step > tolerance**0.25)
        target = np.where(unproven, x + np.where(below, 2, -2) * tolerance, target)
        target = np.where(value == 0, x, np.where(trusted, target, 0.5 * (low + high)))
        older_step, last_step = last_step, np.abs(target - x)
        last_x, last_value, x = x, value, target
        roots[which] = x
        going = last_step > tolerance
        if not going.all():
            state = which, x, low, high, last_x, last_value, last_step, older_step
            which, x, low, high, last_x, last_value, last_step, older_step = (
                array[going] for array in state
            )
    raise ArithmeticError("The root finder did not converge.")
