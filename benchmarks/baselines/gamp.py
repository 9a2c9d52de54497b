"""GAMP in the matrix's own precision, with csbench's stopping rule.

It assumes entries of variance 1/N and never damps, so it spends nothing on being safe.
"""

import math

import numpy as np
from scipy import special

from benchmarks.baselines.denoisers import mixture_mean, sparse_mean, sparse_moments
from csbench.kernels.arrays import Array
from csbench.model.priors.blocks import BlockBernoulliGaussian
from csbench.model.priors.mixtures import BernoulliGaussian
from csbench.model.problem import Problem


def sweep(A: Array, x: Array, z: Array, block_bytes: int | None) -> Array:
    """Take `A x` from z, and return `A^T z`. A block of rows can serve both while in cache."""
    if block_bytes is None:
        z -= A @ x
        return z @ A
    height, back = max(block_bytes // A[0].nbytes, 1), np.zeros_like(x)
    for top in range(0, len(A), height):
        block, own = A[top : top + height], z[top : top + height]
        own -= block @ x
        back += own @ block
    return back


def numpy_gamp(
    A: Array,
    y: Array,
    noise_var: float,
    sparsity: float,
    tol: float = 1e-5,
    max_iter: int = 1000,
    *,
    block_bytes: int | None = None,
    centre: bool = False,
) -> tuple[Array, int]:
    """For a Bernoulli-Gaussian signal. `centre` takes out the mean row, with no copy of A."""
    m, n = A.shape
    y, x, z = y.astype(A.dtype), np.zeros(n, A.dtype), np.zeros(m, A.dtype)
    variance, level = sparsity, 1.0
    for iteration in range(1, max_iter + 1):
        z *= variance / level
        z += y
        if centre:
            z -= A @ x if iteration > 1 else 0
            z -= z.mean()
            r = z @ A
        else:
            r = sweep(A, x, z, block_bytes) if iteration > 1 else z @ A
        level = variance + noise_var
        r *= n / m
        r += x
        step = x
        x, variance = sparse_mean(r, m / n / level, sparsity)
        step -= x
        if float(step @ step) / n < tol * variance:
            break
    return x, iteration


def _through_bins(bins: Array, predicted: Array, level: float) -> tuple[Array, float]:
    """Each measurement's mean shift within its bin, and the share of information that is kept."""
    deviation = math.sqrt(level)
    edges = np.clip((bins - predicted) / deviation, -30, 30)
    densities = np.exp(-0.5 * edges**2) / math.sqrt(2 * math.pi)
    tails = special.ndtr(edges * np.where(edges[0] > 0, -1, 1))
    chance = np.abs(tails[1] - tails[0]) + 1e-300
    shift = (densities[0] - densities[1]) / chance
    edges *= densities
    kept = float(shift @ shift + ((edges[1] - edges[0]) / chance).sum()) / shift.size
    return deviation * shift, kept


def _through_signs(signs: Array, predicted: Array, level: float) -> tuple[Array, float]:
    """The same for a threshold at zero, where one edge is enough."""
    margin = signs * predicted / math.sqrt(level)
    hazard = math.sqrt(2 / math.pi) / special.erfcx(margin / -math.sqrt(2))
    return math.sqrt(level) * signs * hazard, float(hazard @ (hazard + margin)) / hazard.size


def numpy_general_gamp(
    problem: Problem,
    learn: Array | None = None,
    block_bytes: int | None = None,
    max_iter: int = 1000,
) -> tuple[Array, int]:
    """For any mixture and channel, or learning the mixture and the noise from the table `learn`."""
    A, (m, n), marginal = problem.A, problem.A.shape, problem.prior.marginal
    y, table = problem.y.astype(A.dtype), marginal.table if learn is None else learn.copy()
    x, z = np.full(n, marginal.mean, A.dtype), np.zeros(m, A.dtype)
    variance, level, tol = marginal.variance, 1.0, 1e-5 if learn is None else 1e-4
    is_sparse = isinstance(problem.prior, BernoulliGaussian | BlockBernoulliGaussian)
    if problem.bins is not None:
        through, edges = _through_bins, problem.bins.T.copy()
        if np.isinf(edges).any(axis=0).all() and not edges[np.isfinite(edges)].any():
            through, edges = _through_signs, np.sign(edges.sum(axis=0)).astype(A.dtype)

    for iteration in range(1, max_iter + 1):
        z *= variance / level
        is_zero = iteration == 1 and not marginal.mean
        if problem.bins is None:
            z += y
            r, kept = z @ A if is_zero else sweep(A, x, z, block_bytes), 1.0
            level = variance + problem.noise_var if learn is None else float(z @ z) / m
        else:
            level = variance + problem.analog_noise_var
            z[:], kept = through(edges, -z if is_zero else A @ x - z, level)
            r = z @ A
        r *= n / m / kept
        r += x
        step, snr = x, m / n * kept / level
        if is_sparse and learn is None:
            x, variance = sparse_mean(r, snr, problem.prior.sparsity, marginal.block_length)
        else:
            x, variance, (counts, sums, squares) = mixture_mean(r, snr, table)
        if learn is not None:
            table[0], table[1] = counts / n, (learn[1] != 0) * sums / counts
            table[2] = np.maximum(squares / counts - table[1] ** 2, 0)
        step -= x
        if float(step @ step) / n < tol * variance:
            break
    return x, iteration


def numpy_coupled_gamp(problem: Problem) -> tuple[Array, int]:
    """In float32, with a variance for each strip of a band."""
    strips, sparsity = problem.A.strips, problem.prior.sparsity
    energies = [np.einsum("ij,ij->j", strip.entries, strip.entries) for strip in strips]
    x, variance = np.zeros(problem.n, "f"), np.full(problem.n, sparsity, "f")
    y, s = problem.y.astype("f"), np.zeros(problem.m, "f")
    for iteration in range(1, 1001):
        snr, pull = np.zeros((2, problem.n), "f")
        for (rows, columns, A), energy in zip(strips, energies, strict=True):
            v = float(energy @ variance[columns]) / len(A)
            s[rows] = (y[rows] - A @ x[columns] + v * s[rows]) / (v + problem.noise_var)
            snr[columns] += energy / (v + problem.noise_var)
            pull[columns] += s[rows] @ A
        step = x
        x, variance = sparse_moments(x + pull / snr, snr, sparsity)
        step -= x
        if float(step @ step) < 1e-5 * float(variance.sum()):
            return x, iteration
    return x, iteration
