"""The linear MMSE estimate on an operator, for entries whose variances span many decades."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from csbench.algorithms.blas_threads import one_blas_thread
from csbench.kernels.arrays import Array
from csbench.linear.products import back_project

_TOLERANCE = 1e-12
_STEPS_TO_FIXED_POINT = 200
_LEAST_NOISE = 1e-3  # of the error that the other entries add to a measurement


def uneven_ridge(A: Any, deviations: Array, y: Array, noise_var: float) -> tuple[Array, int, bool]:
    """The x that minimises `|y - A x|^2 + noise_var |x / deviations|^2`, by LSQR.

    With `x = deviations u`, the number of steps would grow with the range of the deviations. So
    entries that the measurements decide are brought to one scale.
    """
    from scipy.sparse.linalg import LinearOperator, lsqr

    from csbench.linear.operator import Operator

    (m, n), columns = A.shape, deviations.nonzero()[0]
    deviations = deviations[columns]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], n)
    column_energy = float(np.square(A @ signs).sum()) / n or 1.0
    energies = column_energy * deviations**2
    floor = _noise_with_interference(energies, m, noise_var)
    # Noise far under the interference hardly changes the answer, and its lack slows LSQR down.
    damping = math.sqrt(max(noise_var, _LEAST_NOISE * floor))
    scales = 1 / np.sqrt(energies + floor)

    def signal(v: Array) -> Array:
        x = np.zeros(n)
        x[columns] = deviations * scales * v
        return x

    def forward(v: Array) -> Array:
        return np.concatenate([A @ signal(v), damping * scales * v])

    def backward(z: Array) -> Array:
        return scales * (deviations * back_project(A, z[:m])[columns] + damping * z[m:])

    stacked = LinearOperator((m + columns.size, columns.size), forward, backward, dtype=float)
    size = math.sqrt(np.square(y).sum()) or 1.0
    target = np.concatenate([y / size, np.zeros(columns.size)])
    limit = 1000 + 20 * min(m, columns.size)
    # Its norms would wake BLAS's threads, which then slow our own operators down.
    with one_blas_thread() if isinstance(A, Operator) else nullcontext():
        v, reason, iterations, *_ = lsqr(
            stacked, target, atol=_TOLERANCE, btol=_TOLERANCE, conlim=0, iter_lim=limit
        )
    return size * signal(v), iterations, reason < 6


def _noise_with_interference(energies: Array, m: int, noise_var: float) -> float:
    """The root of `t = noise_var + sum(energies t / (energies + t)) / m` (Tse and Hanly)."""
    if noise_var == 0 and energies.size <= m:
        return 0.0
    total = noise_var + energies.sum() / m
    for _ in range(_STEPS_TO_FIXED_POINT):
        total = noise_var + (energies / (energies + total)).sum() * total / m
    return float(total)
