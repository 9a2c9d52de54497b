"""GAMP's update rules for a linear Gaussian channel, either side of the prior's denoiser.

With `energy[j]` the squared norm of column j, one iteration is

    z = y - A x + V s                      (the sweep)
    level = V + noise_var,  s = z / level
    snr = energy / level,   r = x + A^T s / snr
    x, variance = denoise(r, snr),  V = energy . variance / M

Damping averages s, 1 / level and the x inside r over past iterations. The x in the sweep is never
damped, which keeps the Onsager term `V s` right.
"""

import math

import numpy as np
from numba import prange

from csbench.kernels.arrays import Array
from csbench.kernels.jit import ParallelKernel, helper

STATE = np.dtype(
    [
        ("rows", np.int64),
        ("band", np.int64),  # which row of `energy` is this problem's
        ("noise_var", float),
        ("floor", float),  # the least level that float64 can resolve
        ("start_level", float),
        ("V", float),
        ("precision", float),  # the damped 1 / level
        ("damping", float),  # the weight of the newest iterate
        ("z_power", float),
        ("least_z_power", float),
        ("step", float),
        ("reference_step", float),
        ("reference_V", float),
        ("stalled", np.int64),
        ("iterations", np.int64),
    ],
    align=True,
)
RUNNING, CONVERGED, DIVERGED = range(3)

# The rows of `vectors[k]`.
AVERAGE_X, AVERAGE_BACK, LAST_STEP, BEST_X = range(4)

_LEAST_DAMPING = 0.2
_PATIENCE = 10  # iterations without progress before damping more
_BLOW_UP = 1e3
_ROUNDING_SHARE = 2e-5  # of the level, that the sweep may add: a few thousandths of a dB


@ParallelKernel
def before_denoising(
    states: Array,
    live: Array,
    energy: Array,
    x: Array,
    z: Array,
    back: Array,
    s: Array,
    vectors: Array,
    r: Array,
    snr: Array,
) -> None:
    """From z and `back = A^T z`, write the denoiser's input for `live[i]` to `r[i]`, `snr[i]`."""
    for index in prange(live.size):
        k = live[index]
        _before(states[k], energy, x[k], z[k], back[k], s[k], vectors[k], r[index], snr[index])


@helper
def _before(
    state: Array,
    energies: Array,
    x: Array,
    z: Array,
    back: Array,
    s: Array,
    vectors: Array,
    r: Array,
    snr: Array,
) -> None:
    rows, damping, power = state["rows"], float(state["damping"]), 0.0
    for i in range(rows):
        power += z[i] * z[i] / rows
    state["z_power"] = power
    if power < state["least_z_power"]:
        state["least_z_power"] = power
        for j in range(x.size):
            vectors[BEST_X, j] = x[j]
    # A residual three deviations above its predicted level means the variances are overconfident.
    observed = power / (1 + 3 * math.sqrt(2 / rows))
    gain = damping / max(state["V"] + state["noise_var"], observed, state["floor"])
    if state["precision"] == 0:  # nothing to average with yet
        gain, damping = gain / damping, 1.0
    precision = state["precision"] = (1 - damping) * state["precision"] + gain
    for i in range(rows):
        s[i] = (1 - damping) * s[i] + gain * z[i]
    energy, average_x = energies[state["band"]], vectors[AVERAGE_X]
    average_back = vectors[AVERAGE_BACK]
    for j in range(x.size):
        average_x[j] = (1 - damping) * average_x[j] + damping * x[j]
        average_back[j] = (1 - damping) * average_back[j] + gain * back[j]
    for j in range(x.size):
        snr[j] = energy[j] * precision
        r[j] = average_x[j] + (average_back[j] / snr[j] if snr[j] > 0 else 0.0)


@ParallelKernel
def after_denoising(
    states: Array,
    live: Array,
    energy: Array,
    tol: float,
    mean: Array,
    variance: Array,
    s: Array,
    vectors: Array,
    x: Array,
    z: Array,
    allowance: Array,
    outcomes: Array,
) -> None:
    """Accept the denoiser's output, judge progress, and leave the Onsager term in z.

    `allowance` gets the variance that the next sweep's rounding may add to a measurement.
    """
    for index in prange(live.size):
        k = live[index]
        allowance[k], outcomes[k] = _after(
            states[k], energy, tol, mean[index], variance[index], s[k], vectors[k], x[k], z[k]
        )


@helper
def _after(
    state: Array,
    energies: Array,
    tol: float,
    mean: Array,
    variance: Array,
    s: Array,
    vectors: Array,
    x: Array,
    z: Array,
) -> tuple[float, int]:
    rows, energy, last_step = state["rows"], energies[state["band"]], vectors[LAST_STEP]
    V = step = overlap = 0.0
    for j in range(x.size):
        change = mean[j] - x[j]
        V += energy[j] * variance[j]
        step += energy[j] * change * change
        overlap += energy[j] * change * last_step[j]
        last_step[j], x[j] = change, mean[j]
    V, step, overlap = V / rows, step / rows, overlap / rows
    for i in range(rows):
        z[i] = V * s[i]
    level = max(V + state["noise_var"], state["floor"])

    settled = step <= (tol * V + 0.01 * state["floor"]) * state["damping"] ** 2
    outcome = RUNNING
    if not (math.isfinite(step + V) and state["z_power"] <= _BLOW_UP * state["start_level"]):
        outcome = DIVERGED
    elif settled and state["step"] < np.inf:
        outcome = CONVERGED

    reversed_course = overlap < -0.5 * math.sqrt(step) * math.sqrt(state["step"])
    state["stalled"] += 1
    if step < 0.7 * state["reference_step"] or 0.99 * state["reference_V"] > V:
        state["stalled"], state["reference_step"] = 0, step
        state["reference_V"] = min(V, state["reference_V"])
    if reversed_course or state["stalled"] >= _PATIENCE:
        state["damping"] = max(0.8 * state["damping"], min(state["damping"], _LEAST_DAMPING))
        state["stalled"], state["reference_step"] = 0, step
    state["V"], state["step"] = V, step
    state["iterations"] += 1
    return _ROUNDING_SHARE * level, outcome
