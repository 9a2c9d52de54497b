"""An active-set method for the LASSO on a Gram matrix G of columns with unit norm.

`factor[:size, :size]` is the upper Cholesky factor of G on the entries `order[:size]`. G has a tiny
ridge about the start, so dependent columns need no case of their own: the Newton step along their
null direction is long, and ends where one of them reaches zero.
"""

import math

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.jit import helper, kernel

RIDGE = 1e-13


@helper
def _solve_lower(factor: Array, size: int, vector: Array) -> None:
    for i in range(size):
        value = vector[i] / factor[i, i]
        vector[i] = value
        row, rest = factor[i, i + 1 : size], vector[i + 1 : size]
        for j in range(row.size):
            rest[j] -= value * row[j]


@helper
def _solve_upper(factor: Array, size: int, vector: Array) -> None:
    for i in range(size - 1, -1, -1):
        row, rest, total = factor[i, i + 1 : size], vector[i + 1 : size], 0.0
        for j in range(row.size):
            total += row[j] * rest[j]
        vector[i] = (vector[i] - total) / factor[i, i]


@helper
def _append(gram: Array, factor: Array, order: Array, size: int, entry: int, work: Array) -> None:
    for i in range(size):
        work[i] = gram[entry, order[i]]
    _solve_lower(factor, size, work)
    explained = 0.0
    for i in range(size):
        factor[i, size] = work[i]
        explained += work[i] ** 2
    factor[size, size] = math.sqrt(max(gram[entry, entry] - explained, 0.0) + RIDGE)
    order[size] = entry


@helper
def _remove(factor: Array, order: Array, size: int, place: int) -> None:
    """Delete a column of the factor, and rotate its rows until it is triangular again."""
    for i in range(size):
        row = factor[i, max(place, i - 1) : size]
        for j in range(row.size - 1):
            row[j] = row[j + 1]
    for i in range(place, size - 1):
        order[i] = order[i + 1]
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        length = math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine, sine = upper[0] / length, lower[0] / length
        for j in range(upper.size):
            above, below = upper[j], lower[j]
            upper[j] = cosine * above + sine * below
            lower[j] = cosine * below - sine * above


@helper
def _update_gradient(gram: Array, moved: Array, gradient: Array) -> None:
    for entry in range(moved.size):
        change = moved[entry]
        if change != 0:
            row = gram[entry]
            for j in range(row.size):
                gradient[j] -= change * row[j]
            gradient[entry] -= RIDGE * change
            moved[entry] = 0.0


@helper
def _worst_left_out(gradient: Array, penalties: Array, signs: Array) -> int:
    """The zero entry that most exceeds its penalty, or -1."""
    worst, most = -1, 0.0
    for j in range(gradient.size):
        excess = abs(gradient[j]) - (1 + 1e-14) * penalties[j]
        if signs[j] == 0 and excess > most:
            worst, most = j, excess
    return worst


@kernel
def pivot(
    gram: Array,
    penalties: Array,
    x: Array,
    gradient: Array,
    factor: Array,
    order: Array,
    size: int,
    most_steps: int,
) -> tuple[int, int]:
    """Move x to the minimiser, given `gradient = A^T r` at x. Returns the size and the steps used.

    Each step is Newton's for the present signs. If an entry reaches zero on the way, it leaves.
    Otherwise the worst entry left out joins.
    """
    signs, moved = np.zeros(x.size), np.zeros(x.size)
    missed, step = np.zeros(x.size), np.zeros(x.size)
    for place in range(size - 1, -1, -1):
        if x[order[place]] == 0:
            _remove(factor, order, size, place)
            size -= 1
        else:
            signs[order[place]] = math.copysign(1.0, x[order[place]])
    for j in range(x.size):
        if x[j] != 0 and signs[j] == 0:
            _append(gram, factor, order, size, j, step)
            signs[j] = math.copysign(1.0, x[j])
            size += 1
        missed[j] = gradient[j] - penalties[j] * signs[j]

    for used in range(1, most_steps + 1):
        for i in range(size):
            step[i] = missed[order[i]]
        _solve_lower(factor, size, step)
        _solve_upper(factor, size, step)
        share, blocking = 1.0, -1
        for i in range(size):
            towards_zero = -signs[order[i]] * step[i]
            if share * towards_zero > abs(x[order[i]]):
                share, blocking = abs(x[order[i]]) / towards_zero, i
        for i in range(size):
            j = order[i]
            change = share * step[i]
            if i == blocking or signs[j] * (x[j] + change) < 0:
                change = -x[j]
            x[j] += change
            moved[j] += change
            missed[j] *= 1 - share

        if blocking >= 0:
            signs[order[blocking]] = 0.0
            _remove(factor, order, size, blocking)
            size -= 1
            if share == 0 and blocking == size:  # it joined through rounding alone
                return size, used
            continue
        _update_gradient(gram, moved, gradient)
        entry = _worst_left_out(gradient, penalties, signs)
        if entry < 0:
            return size, used
        _append(gram, factor, order, size, entry, step)
        signs[entry] = math.copysign(1.0, gradient[entry])
        missed[entry] = gradient[entry] - penalties[entry] * signs[entry]
        size += 1
    return size, most_steps
