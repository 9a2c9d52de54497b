"""The one root finder, vectorised over many brackets.

SciPy's elementwise one needs twice the evaluations, since it cannot use a good first guess.
"""

from collections.abc import Callable

import numpy as np

from csbench.kernels import secant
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
    state, count = np.full((secant.ROWS, low.size), np.inf), low.size
    x = state[secant.X]
    x[:] = 0.5 * (low + high) if guess is None else np.minimum(np.maximum(guess, low), high)
    state[secant.LOW], state[secant.HIGH], state[secant.LAST_VALUE] = low, high, slope
    roots, which = np.empty(count), np.arange(count)
    for step in range(_MAX_STEPS):
        if not count:
            return roots
        values = np.ascontiguousarray(function(x[:count], which[:count]))
        count = secant.advance(state, which, values, step == 0, tolerance, roots)
    raise ArithmeticError("The root finder did not converge.")
