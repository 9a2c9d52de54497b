"""The fused pass over a matrix: update a residual and back-project it, for one problem or many.

The matrix is held as 12-bit integers in 16-bit words. That halves the memory traffic that bounds
one problem, and doubles the multiplications per cycle that bound a batch. A block of rows is
multiplied forwards and then backwards while it is still in cache.

Its rows are padded to whole blocks and its columns to whole lines, with entries that only ever
meet zeros. The ranges below are the widest whose sums cannot overflow 32 bits.
"""

import numpy as np
from numba import prange

from csbench.kernels import lanes
from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, helper, inline_helper

LINE = 32  # columns in a cache line
_STRIP = lanes.ENTRIES  # columns in one load
_PANEL = 8  # rows multiplied forwards at once
BLOCK = 32  # most rows multiplied backwards at once
_SHORT_ROW = 4200  # a block of them fills half the second-level cache
_GROUP = 4  # problems multiplied backwards at once

# Columns that keep 16 KB of the matrix in the first-level cache while all problems use it.
_FORWARD_COLUMNS = 1024
_BACKWARD_COLUMNS = 256

FORWARD, BACKWARD = 1, 2
ENTRY_RANGE = 2047
_STEP_RANGE = 8191  # a lane sums _FORWARD_COLUMNS / 8 products
_RESIDUAL_RANGE = 32767  # a lane sums BLOCK products


@ParallelKernel
def pack(A: Array, per_unit: Array, packed: Array) -> None:
    """Write `A * per_unit`, rounded, into the corner of `packed`."""
    for i in prange(A.shape[0]):
        source, target = A[i], packed[i]
        for j in range(per_unit.size):
            target[j] = np.int32(np.rint(source[j] * per_unit[j]))


@ParallelKernel
def take_columns(packed: Array, columns: Array, out: Array) -> None:
    """Write `packed[:len(out), columns]` into the corner of `out`."""
    for i in prange(out.shape[0]):
        source, target = packed[i], out[i]
        for j in range(columns.size):
            target[j] = source[np.uintp(columns[j])]


@inline_helper
def _peak(values: Array) -> float:
    """The largest magnitude, found among the bit patterns because that vectorises."""
    bits, largest = values.view(np.int64), np.int64(0)
    for i in range(bits.size):
        largest = max(largest, bits[i] & np.int64(2**63 - 1))
    return np.int64(largest).view(np.float64)


@ParallelKernel
def round_steps(
    x: Array,
    units: Array,
    live: Array,
    anchor: Array,
    seen: Array,
    steps: Array,
    step_units: Array,
    drift: Array,
) -> None:
    """Round each live `x - seen` to integer `steps`, and move `seen` by what they stand for.

    What rounding leaves out goes into the next step, so it never accumulates. `drift` is the
    variance that the matrix's own rounding has added to a measurement since `anchor`.
    """
    for index in prange(live.size):
        k = live[index]
        wanted, reached, start, step = x[k], seen[k], anchor[k], steps[k]
        change, distance = np.empty(units.size), 0.0
        for j in range(units.size):
            change[j] = (wanted[j] - reached[j]) * units[j]
            distance += ((wanted[j] - start[j]) * units[j]) ** 2
        drift[k] = distance / 12
        unit = step_units[k] = max(_peak(change), 1e-300) / _STEP_RANGE
        for j in range(units.size):
            rounded = np.rint(change[j] / unit)
            step[j] = np.int32(rounded)
            reached[j] += rounded * unit / units[j]


@helper
def _forward(packed: Array, row: int, height: int, steps: Array, live: Array, dots: Array) -> None:
    """`dots[index] += packed[row : row + height] @ steps[live[index]]`."""
    width = packed.shape[1]
    for start in range(0, width, _FORWARD_COLUMNS):
        for panel in range(0, height, _PANEL):
            for index in range(live.size):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = lanes.zeros()
                first_step = live[index] * width
                for column in range(start, min(start + _FORWARD_COLUMNS, width), _STRIP):
                    step = lanes.load(steps, first_step + column)
                    at = (row + panel) * width + column
                    s0 = lanes.multiply_add(s0, step, lanes.load(packed, at))
                    s1 = lanes.multiply_add(s1, step, lanes.load(packed, at + width))
                    s2 = lanes.multiply_add(s2, step, lanes.load(packed, at + 2 * width))
                    s3 = lanes.multiply_add(s3, step, lanes.load(packed, at + 3 * width))
                    s4 = lanes.multiply_add(s4, step, lanes.load(packed, at + 4 * width))
                    s5 = lanes.multiply_add(s5, step, lanes.load(packed, at + 5 * width))
                    s6 = lanes.multiply_add(s6, step, lanes.load(packed, at + 6 * width))
                    s7 = lanes.multiply_add(s7, step, lanes.load(packed, at + 7 * width))
                lanes.add_totals(dots, index * BLOCK + panel, (s0, s1, s2, s3, s4, s5, s6, s7))


@inline_helper
def _add_pair(sums: tuple, rows: tuple, rounded: Array, at: int) -> tuple:
    """Add two interleaved rows, weighted by two entries of a residual, to a strip's sums."""
    pair = lanes.repeat_pair(rounded, at)
    return lanes.multiply_add(sums[0], rows[0], pair), lanes.multiply_add(sums[1], rows[1], pair)


@helper
def _backward(
    packed: Array, row: int, height: int, rounded: Array, units: Array, live: Array, out: Array
) -> None:
    """`out[live[index]] += units[index] * packed[row : row + height].T @ rounded[index]`."""
    width = packed.shape[1]
    grouped = live.size - live.size % _GROUP
    nothing = lanes.zeros(), lanes.zeros()
    for start in range(0, width, _BACKWARD_COLUMNS):
        stop = min(start + _BACKWARD_COLUMNS, width)
        for index in range(0, grouped, _GROUP):  # a group shares the work of interleaving
            for column in range(start, stop, _STRIP):
                a = b = c = d = nothing
                for panel in range(0, height, _PANEL):
                    for i in range(0, _PANEL, 2):
                        at, pair = (row + panel + i) * width + column, index * BLOCK + panel + i
                        rows = lanes.interleave(packed, at, at + width)
                        a = _add_pair(a, rows, rounded, pair)
                        b = _add_pair(b, rows, rounded, pair + BLOCK)
                        c = _add_pair(c, rows, rounded, pair + 2 * BLOCK)
                        d = _add_pair(d, rows, rounded, pair + 3 * BLOCK)
                lanes.add_scaled(out, live[index] * width + column, units[index], a)
                lanes.add_scaled(out, live[index + 1] * width + column, units[index + 1], b)
                lanes.add_scaled(out, live[index + 2] * width + column, units[index + 2], c)
                lanes.add_scaled(out, live[index + 3] * width + column, units[index + 3], d)
        for index in range(grouped, live.size):
            first_sum, unit = live[index] * width, units[index]
            for column in range(start, stop, _STRIP):
                a = nothing
                for panel in range(0, height, _PANEL):
                    for i in range(0, _PANEL, 2):
                        at, pair = (row + panel + i) * width + column, index * BLOCK + panel + i
                        a = _add_pair(a, lanes.interleave(packed, at, at + width), rounded, pair)
                lanes.add_scaled(out, first_sum + column, unit, a)


@ParallelKernel
def sweep(
    packed: Array,
    rows: Array,
    live: Array,
    steps: Array,
    step_units: Array,
    residual: Array,
    z: Array,
    z_units: Array,
    shares: Array,
    halves: int,
) -> None:
    """For each live problem k, on the first `rows[k]` rows of the matrix, one or both `halves` of

        residual[k] -= step_units[k] * packed @ steps[k];  z[k] += residual[k]    (FORWARD)
        sum(shares[:, k]) = packed.T @ z[k] / z_units[k]                          (BACKWARD)

    `live` is in order of decreasing `rows`. Blocks of rows are dealt to the shares in turn, so the
    result does not depend on the number of threads.
    """
    for share in prange(shares.shape[0]):
        out = shares[share]
        dots, units = np.empty((live.size, BLOCK), np.float32), np.empty(live.size, np.float32)
        rounded = np.empty((live.size, BLOCK), np.int16)
        for k in live:
            out[k].fill(0)
        # With few problems it pays to stay within the second-level cache.
        height = BLOCK if live.size > 2 * _GROUP or packed.shape[1] <= _SHORT_ROW else _PANEL
        count = live.size
        for row in range(share * height, rows[live[0]], shares.shape[0] * height):
            while rows[live[count - 1]] <= row:
                count -= 1
            if halves & FORWARD:
                dots.fill(0)
                _forward(packed, row, height, steps, live[:count], dots)
            for index in range(count):
                k, largest = live[index], 1e-300
                filled = min(height, rows[k] - row)
                for i in range(filled):
                    if halves & FORWARD:
                        residual[k, row + i] -= step_units[k] * dots[index, i]
                        z[k, row + i] += residual[k, row + i]
                    largest = max(largest, abs(z[k, row + i]))
                unit = largest / _RESIDUAL_RANGE
                for i in range(height):
                    rounded[index, i] = np.int32(np.rint(z[k, row + i] / unit)) if i < filled else 0
                units[index] = unit / z_units[k]
            if halves & BACKWARD:
                _backward(packed, row, height, rounded, units, live[:count], out)


@ParallelKernel
def add_shares(shares: Array, units: Array, z_units: Array, live: Array, out: Array) -> None:
    """The back-projections that `sweep` left in `shares`, in the matrix's true units."""
    for index in prange(live.size):
        k = live[index]
        total, unit = shares[0, k], z_units[k]
        for share in range(1, shares.shape[0]):
            part = shares[share, k]
            for j in range(units.size):
                total[j] += part[j]
        target = out[k]
        for j in range(units.size):
            target[j] = total[j] * units[j] * unit
