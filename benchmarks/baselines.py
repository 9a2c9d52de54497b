"""The best that plain NumPy and SciPy can do, to measure csbench against."""

import itertools
import math

import numpy as np
from scipy import integrate, linalg

from csbench.kernels.arrays import Array
from csbench.model.block_priors import KBlockSparse


def numpy_gamp(
    A: Array, y: Array, noise_var: float, sparsity: float, tol: float = 1e-5, max_iter: int = 1000
) -> tuple[Array, int]:
    """Scalar-variance GAMP in A's own precision, with csbench's stopping rule.

    It assumes entries of variance 1/N and never damps, so it spends nothing on being safe.
    """
    m, n = A.shape
    y, x, z = y.astype(A.dtype), np.zeros(n, A.dtype), np.zeros(m, A.dtype)
    variance, level, prior_odds = sparsity, 1.0, (1 - sparsity) / sparsity
    for iteration in range(1, max_iter + 1):
        z *= variance / level
        z += y - A @ x if iteration > 1 else y
        level = variance + noise_var
        snr = m / n / level
        gain = snr / (1 + snr)
        r = z @ A
        r *= n / m
        r += x
        active = r * r
        active *= -0.5 * snr * gain
        np.exp(np.maximum(active, -80, out=active), out=active)
        active *= prior_odds * math.sqrt(1 + snr)
        inactive = active.copy()
        active += 1
        np.reciprocal(active, out=active)
        inactive *= active
        r *= gain
        previous, x = x, active * r
        variance = (float(active.sum()) / (1 + snr) + float(x @ (inactive * r))) / n
        previous -= x
        if float(previous @ previous) / n < tol * variance:
            break
    return x, iteration


def quad_mmse(sparsity: float, snr: float) -> float:
    """The Bernoulli-Gaussian scalar MMSE to 1e-12, from a scalar integrand with no NumPy in it."""
    width = 1 + snr
    offset, slope = math.log((1 - sparsity) / sparsity) + 0.5 * math.log(width), 0.5 * snr / width

    def integrand(y: float) -> float:
        return y * y * math.exp(-0.5 * y * y) / (1 + math.exp(offset - slope * y * y))

    integral = integrate.quad(integrand, 0, 12, epsabs=0, epsrel=1e-12)[0] * math.sqrt(2 / math.pi)
    return sparsity / width + (1 - sparsity) * snr / width**2 * integral


def cholesky_per_pattern(A: Array, y: Array, noise_var: float, prior: KBlockSparse) -> Array:
    """The exact posterior mean from an M x M Cholesky factor for each equally likely pattern.

    Patterns with a common prefix share the sum of their blocks' covariances, so each costs one
    addition, one factorisation and two triangular solves.
    """
    blocks = np.split(A, prior.blocks, axis=1)
    parts = [np.asfortranarray((1 - prior.inactive_var) * block @ block.T) for block in blocks]
    background = np.asfortranarray(prior.inactive_var * A @ A.T + noise_var * np.eye(len(y)))
    log_weights, duals, masks = [], [], []
    for size in range(prior.max_active):
        for prefix in itertools.combinations(range(prior.blocks - 1), size):
            shared, covariance = sum((parts[j] for j in prefix), background), background.copy("F")
            for last in range(prefix[-1] + 1 if prefix else 0, prior.blocks):
                np.add(shared, parts[last], out=covariance)
                factor = linalg.lapack.dpotrf(covariance, lower=1, overwrite_a=1, clean=0)[0]
                half = linalg.blas.dtrsv(factor, y, lower=1)
                log_weights.append(-0.5 * np.square(half).sum() - np.log(factor.diagonal()).sum())
                duals.append(linalg.blas.dtrsv(factor, half, lower=1, trans=1))
                masks.append([j == last or j in prefix for j in range(prior.blocks)])
    weights = np.exp(np.array(log_weights) - max(log_weights))
    variances = np.where(masks, 1, prior.inactive_var) * (weights / weights.sum())[:, None]
    mixed = variances.T @ np.array(duals)
    return np.concatenate([dual @ block for dual, block in zip(mixed, blocks, strict=True)])
