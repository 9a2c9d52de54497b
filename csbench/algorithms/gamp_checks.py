"""Tests of the point where GAMP came to rest, which read the matrix itself and no copy of it."""

import math
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array
from csbench.kernels.dense import residual_and_gradient
from csbench.linear.products import back_project
from csbench.model.problem import Problem

_CHECKED_ROWS = 8
_FIRST_ROWS = np.array([0, _CHECKED_ROWS])
_NO_GRADIENT = np.empty((1, 0))
_DEVIATIONS = 5

_SAMPLED_ROWS, _SAMPLED_MIXTURES = 64, 32

_NEGLIGIBLE = 1e-10  # of the measurements' power


def fits_first_rows(problem: Problem, x: Array, s: Array, level: float) -> bool:
    """Whether a few exact residuals are as small as the iteration believes.

    At a fixed point, `y - A x` is `s` times at most `level`. A few rows cost next to nothing.
    """
    bounds = np.minimum(_FIRST_ROWS, problem.m)
    residuals = np.zeros(_CHECKED_ROWS)
    residual_and_gradient(problem.A, bounds, x, problem.y, residuals, _NO_GRADIENT, microseconds=0)
    rows = slice(0, bounds[1])
    distances = np.abs(residuals[rows])
    if problem.likelihood is not None:
        predicted = problem.y[rows] - residuals[rows]
        distances = problem.likelihood.of_rows(rows).distances(predicted, level)
    return bool((distances <= level * np.abs(s[rows]) + _DEVIATIONS * math.sqrt(level)).all())


def is_resolved(floor: float, problem: Problem, column_energy: Array, x: Array) -> bool:
    """Whether float64's rounding, which the largest column sets, is small beside a typical one."""
    typical = np.median(column_energy[column_energy > 0]) if column_energy.any() else math.inf
    return not problem.y.any() or floor <= _NEGLIGIBLE * float(typical) * float(x @ x) / problem.m


def excess_spread(A: Any, column_energy: Array) -> float:
    """A lower limit on how far the variance of `A A^T`'s eigenvalues exceeds an i.i.d. matrix's.

    With columns of one norm and then rows of unit norm, that variance is M times the mean squared
    cosine between two rows. Independent entries give a mean of 1 / N.
    """
    if getattr(A, "is_standard", False) or A.shape[0] < 2:
        return 0.0
    (m, n), rng = A.shape, np.random.default_rng(0)
    rows, by_chance = rng.choice(m, min(m, _SAMPLED_ROWS), replace=False), 1 / n
    if isinstance(A, np.ndarray):
        sample = A[rows]
    else:
        # An operator's rows were never compared in size. Mixtures of them show a large one too.
        mixtures = rng.choice([-1.0, 1.0], (_SAMPLED_MIXTURES, m))
        sample, by_chance = np.array([back_project(A, each) for each in mixtures]), 1 / n + 1 / m
    sample = sample / np.sqrt(column_energy + 1e-300)
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300
    # Not by BLAS, whose idle threads would slow the kernels that follow.
    cosines = np.einsum("ik,jk->ij", sample, sample)[np.triu_indices(len(sample), 1)]
    scatter = 3 * by_chance * math.sqrt(2 / cosines.size)
    return m * (float(np.mean(cosines**2)) - by_chance - scatter)
