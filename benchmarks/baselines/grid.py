"""GAMP on many cells at once, each of which has the first rows of one float32 matrix."""

from collections.abc import Sequence

import numpy as np

from benchmarks.baselines.denoisers import sparse_mean
from csbench.kernels.arrays import Array
from csbench.model.problem import Problem

_FEWEST_FOR_GEMM = 3  # GEMM first copies the matrix, which costs more than a few GEMVs


def numpy_grid_gamp(
    problems: Sequence[Problem], sparsity: float, limits: Sequence[int], tol: float = 1e-5
) -> list[tuple[Array, int]]:
    """Each cell's estimate and iterations. A cell retires when it converges or meets its limit."""
    live = sorted(range(len(problems)), key=lambda k: -problems[k].m)
    A, n = problems[live[0]].A, problems[0].n
    y = [problem.y.astype("f") for problem in problems]
    x, z = np.zeros((len(live), n), "f"), np.zeros((len(live), len(A)), "f")
    variances, levels = [sparsity] * len(live), [1.0] * len(live)
    found, iteration = {}, 0
    while live:
        iteration += 1
        heights = [problems[k].m for k in live]
        predicted = _forward(A, x, heights) if iteration > 1 else np.zeros_like(z)
        for index, (k, m) in enumerate(zip(live, heights, strict=True)):
            z[index, :m] *= variances[k] / levels[k]
            z[index, :m] += y[k] - predicted[index, :m]
        back = _backward(A, z, heights)

        # One cell at a time, so that its temporaries stay in cache.
        for k, m, r, step in zip(live, heights, back, x, strict=True):
            levels[k] = variances[k] + problems[k].noise_var
            r *= n / m
            r += step
            _, variances[k] = sparse_mean(r, m / n / levels[k], sparsity)
            step -= r
            if float(step @ step) / n < tol * variances[k] or iteration == limits[k]:
                found[k] = r.copy(), iteration
        x = back
        staying = [index for index, k in enumerate(live) if k not in found]
        if len(staying) < len(live):
            live, x, z = [live[index] for index in staying], x[staying], z[staying]
    return [found[k] for k in range(len(problems))]


def _forward(A: Array, x: Array, heights: list[int]) -> Array:
    """`x @ A.T`, where each band of rows meets only the cells that have it."""
    predicted, top = np.empty((heights[0], len(x)), "f"), 0
    for bottom in sorted(set(heights)):
        count = sum(height >= bottom for height in heights)
        if count >= _FEWEST_FOR_GEMM:
            predicted[top:bottom, :count] = A[top:bottom] @ x[:count].T
        else:
            for index in range(count):
                predicted[top:bottom, index] = A[top:bottom] @ x[index]
        top = bottom
    return predicted.T


def _backward(A: Array, z: Array, heights: list[int]) -> Array:
    """`z @ A`, where z is zero past each cell's own rows."""
    if len(z) >= _FEWEST_FOR_GEMM:
        return z[:, : heights[0]] @ A[: heights[0]]
    return np.array([own[:m] @ A[:m] for own, m in zip(z, heights, strict=True)])
