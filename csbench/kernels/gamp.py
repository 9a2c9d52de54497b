"""GAMP's update rules, either side of the prior's denoiser.

The rows come in strips, each with a variance of its own. An i.i.d. matrix is one strip, and a band
has many. With `energy[j]` the squared norm of column j within a strip, one iteration is

    z = y - A x + V s                            (the sweep, then the likelihood's output step)
    level = V + noise_var,  s = z / level        (in each strip)
    snr = sum over strips of energy kept / level,   r = x + A^T s / snr
    x, variance = denoise(r, snr),  V = energy . variance / rows

`kept` is a measurement's information over what it would be with Gaussian noise alone.

Damping averages s, 1 / level and the x inside r over past iterations. The x in the sweep is never
damped, which keeps the Onsager term `V s` right.
"""

import math
from typing import Any

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, helper

STATE = np.dtype(
    [
        ("rows", np.int64),
        ("energy_row", np.int64),  # which row of `energy` is this problem's
        ("noise_var", float),
        ("learns_noise", bool),
        ("floor", float),  # the least level that float64 can resolve
        ("start_level", float),
        ("damping", float),  # the weight of the newest iterate
        ("iterations", np.int64),
        ("misfit", float),  # the level that z shows
        ("least_misfit", float),
        ("step", float),
        ("reference_step", float),
        ("reference_log_v", float),
        ("stalled", np.int64),
    ],
    align=True,
)
# The entries of `levels[k, strip]`. The precision is the damped `kept / level`.
V, KEPT, PRECISION = range(3)
# The entries of `strips[strip]`. Its columns are at `START:STOP` in `energy` and `back`.
TOP, BOTTOM, FIRST_COLUMN, START, STOP = range(5)
# The rows of `vectors[k]`.
AVERAGE_X, AVERAGE_BACK, LAST_STEP, BEST_X = range(4)
RUNNING, CONVERGED, DIVERGED = range(3)

_LEAST_DAMPING = 0.2
_PATIENCE = 10  # iterations without progress before damping more
_BLOW_UP = 1e3
_STILL_FALLING = 1.5  # the ratio of one level to the next
_ROUNDING_SHARE = 2e-5  # of the level, that the sweep may add: a few thousandths of a dB


def first_state(
    *,
    rows: int,
    energy_row: int,
    noise_var: float | None,
    floor: float,
    level: float,
    damping: float,
    iterations: int,
    least_misfit: float,
) -> tuple:
    """The fields of a `STATE`. A noise variance of None is learned."""
    given = rows, energy_row, noise_var or 0, noise_var is None, floor, level, damping, iterations
    return (*given, 0, least_misfit, math.inf, math.inf, math.inf, 0)


@ParallelKernel
def before_denoising(
    live: Array,
    states: Array,
    levels: Array,
    strips: Array,
    energy: Array,
    vectors: Array,
    x: Array,
    z: Array,
    s: Array,
    back: Array,
    r: Array,
    snr: Array,
) -> None:
    """From z and each strip's `A^T z`, write the denoiser's input for `live[i]` to row i."""
    for index in prange(live.size):
        k = live[index]
        own = states[k], levels[k], strips, energy[states[k]["energy_row"]], vectors[k]
        _before(own, x[k], z[k], s[k], back[k], r[index], snr[index])


@helper
def _before(own: tuple, x: Array, z: Array, s: Array, back: Array, r: Array, snr: Array) -> None:
    state, levels, strips, energy, vectors = own
    # At first there is nothing to average with.
    damping = state["damping"] if levels[0, PRECISION] > 0 else 1.0
    average_x, average_back = vectors[AVERAGE_X], vectors[AVERAGE_BACK]
    misfit, reached = 0.0, 0
    for index in range(len(strips)):
        strip, level = strips[index], levels[index]
        rows = slice(strip[TOP], min(strip[BOTTOM], state["rows"]))
        own_z, own_s, shown = z[rows], s[rows], 0.0
        for i in range(own_z.size):
            shown += own_z[i] * own_z[i]
        misfit += shown / (level[KEPT] * state["rows"])
        shown /= level[KEPT] * own_z.size
        if state["learns_noise"]:
            state["noise_var"] = max(shown - level[V], 0.0)
        # A residual three deviations above its predicted level means overconfident variances.
        shown /= 1 + 3 * math.sqrt(2 / (level[KEPT] * own_z.size))
        gain = damping / max(level[V] + state["noise_var"], shown, state["floor"])
        precision = level[PRECISION] = (1 - damping) * level[PRECISION] + gain * level[KEPT]
        for i in range(own_z.size):
            own_s[i] = (1 - damping) * own_s[i] + gain * own_z[i]
        own_energy, own_back = energy[strip[START] : strip[STOP]], back[strip[START] :]
        own_snr, pull = snr[strip[FIRST_COLUMN] :], average_back[strip[FIRST_COLUMN] :]
        shared = reached - strip[FIRST_COLUMN]  # columns that an earlier strip has begun
        for j in range(own_energy.size):
            own_snr[j] = (own_snr[j] if j < shared else 0.0) + own_energy[j] * precision
            pull[j] = (1.0 if j < shared else 1 - damping) * pull[j] + gain * own_back[j]
        reached = strip[FIRST_COLUMN] + own_energy.size
    for j in range(x.size):
        average_x[j] = (1 - damping) * average_x[j] + damping * x[j]
        r[j] = average_x[j] + (average_back[j] / snr[j] if snr[j] > 0 else 0.0)

    state["misfit"] = misfit
    if misfit < state["least_misfit"]:
        state["least_misfit"], best = misfit, vectors[BEST_X]
        for j in range(x.size):
            best[j] = x[j]


@ParallelKernel
def after_denoising(
    live: Array,
    states: Array,
    levels: Array,
    strips: Array,
    energy: Array,
    vectors: Array,
    x: Array,
    z: Array,
    s: Array,
    mean: Array,
    variance: Array,
    tol: float,
    allowance: Array,
    outcomes: Array,
) -> None:
    """Accept the denoiser's output, judge progress, and leave the Onsager term in z.

    `allowance[k, strip]` gets the variance that the next sweep's rounding may add to a measurement.
    """
    for index in prange(live.size):
        k = live[index]
        own = states[k], levels[k], strips, energy[states[k]["energy_row"]], vectors[k]
        outcomes[k] = _after(own, x[k], z[k], s[k], mean[index], variance[index], tol, allowance[k])


@helper
def _after(
    own: tuple,
    x: Array,
    z: Array,
    s: Array,
    mean: Array,
    variance: Array,
    tol: float,
    allowance: Array,
) -> int:
    state, levels, strips, energy, vectors = own
    last_step, floor = vectors[LAST_STEP], state["floor"]
    step = overlap = log_v = 0.0
    settled = state["step"] < np.inf
    for index in range(len(strips)):
        strip = strips[index]
        rows, first = slice(strip[TOP], min(strip[BOTTOM], state["rows"])), strip[FIRST_COLUMN]
        own_z, own_s, own_energy = z[rows], s[rows], energy[strip[START] : strip[STOP]]
        new, old, spread, before = mean[first:], x[first:], variance[first:], last_step[first:]
        v = own_step = 0.0
        for j in range(own_energy.size):
            change = new[j] - old[j]
            v += own_energy[j] * spread[j]
            own_step += own_energy[j] * change * change
            overlap += own_energy[j] * change * before[j]
        v /= own_z.size
        # While a few large columns set the level, x stands still and only the level falls.
        noise = state["noise_var"] + floor
        settled &= levels[index, V] + noise <= _STILL_FALLING * (v + noise)
        levels[index, V] = v
        for i in range(own_z.size):
            own_z[i] = v * own_s[i]
        allowance[index] = _ROUNDING_SHARE * max(v + state["noise_var"], floor)
        # Each strip must settle, and any may show progress: a front moves through them in turn.
        settled &= own_step / own_z.size <= (tol * v + 0.01 * floor) * state["damping"] ** 2
        step, log_v = step + own_step, log_v + math.log(v + 1e-300)
    for j in range(x.size):
        last_step[j], x[j] = mean[j] - x[j], mean[j]

    _adapt_damping(state, step, overlap, log_v)
    state["iterations"] += 1
    if not (math.isfinite(step + log_v) and state["misfit"] <= _BLOW_UP * state["start_level"]):
        return DIVERGED
    return CONVERGED if settled else RUNNING


@helper
def _adapt_damping(state: Any, step: float, overlap: float, log_v: float) -> None:
    reversed_course = overlap < -0.5 * math.sqrt(step) * math.sqrt(state["step"])
    state["stalled"] += 1
    if step < 0.7 * state["reference_step"] or log_v < state["reference_log_v"] - 0.01:
        state["stalled"], state["reference_step"] = 0, step
        state["reference_log_v"] = min(log_v, state["reference_log_v"])
    if reversed_course or state["stalled"] >= _PATIENCE:
        state["damping"] = max(0.8 * state["damping"], min(state["damping"], _LEAST_DAMPING))
        state["stalled"], state["reference_step"] = 0, step
    state["step"] = step
