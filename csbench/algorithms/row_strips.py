"""A stored matrix with rows of very different sizes, recast as strips of like rows.

GAMP has one variance for a strip. A few large rows would set it, and drown all the others.
"""

import numpy as np

from csbench.kernels.arrays import Array, read_only
from csbench.machine import require_memory
from csbench.model.problem import Problem

# Ratios of energies.
_UNEVEN = 16  # the largest row to the median one
_WITHIN_A_STRIP = 3
_MOST_KEPT = 1e8  # to the median row: float64 cannot follow much larger ones beside it


def row_sizes(A: Array, column_energy: Array) -> Array:
    """Each row's energy once the columns have one norm, as a multiple of the median row's."""
    weights = np.divide(1, column_energy, out=np.zeros(A.shape[1]), where=column_energy > 0)
    sizes = np.einsum("ij,ij,j->i", A, A, weights, dtype=float)
    return sizes / np.median(sizes[sizes > 0]) if sizes.any() else sizes


def are_uneven(sizes: Array) -> bool:
    return bool(sizes.max() > _UNEVEN)


def in_strips(problem: Problem, sizes: Array) -> Problem:
    """The same measurements, sorted by size. The strip with the most rows comes last."""
    # SciPy's operators are slow to import, so they wait until one is needed.
    from csbench.linear.band import BandMatrix, Strip

    require_memory(2 * problem.A.nbytes, "A copy of the matrix with its rows sorted")
    sizes = np.maximum(sizes, 1 / _MOST_KEPT)
    # The noise in a row that is scaled down is overstated from then on, which is safe.
    scales = np.sqrt(np.minimum(_MOST_KEPT / sizes, 1))
    classes = np.rint(np.log(sizes * scales**2) / np.log(_WITHIN_A_STRIP))
    groups = sorted((np.flatnonzero(classes == each) for each in np.unique(classes)), key=len)

    strips, top = [], 0
    for rows in groups:
        entries = read_only(problem.A[rows] * scales[rows, None])
        strips.append(Strip(slice(top, top + rows.size), slice(0, problem.n), entries))
        top += rows.size
    order = np.concatenate(groups)
    likelihood = problem.likelihood and problem.likelihood.scaled(scales).of_rows(order)
    return Problem.trusted(
        A=BandMatrix(strips, problem.n),
        y=read_only((scales * problem.y)[order]),
        noise_var=problem.noise_var,
        likelihood=likelihood,
        analog_noise_var=problem.analog_noise_var,
    )


def last_strip(problem: Problem) -> Problem:
    """The part of a problem from `in_strips` that has the most rows."""
    rows, _, entries = problem.A.strips[-1]
    return Problem.trusted(
        A=entries,
        y=problem.y[rows],
        noise_var=problem.noise_var,
        likelihood=problem.likelihood and problem.likelihood.of_rows(rows),
        analog_noise_var=problem.analog_noise_var,
    )
