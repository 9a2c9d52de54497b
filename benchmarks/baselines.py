"""The best that plain NumPy and SciPy can do, to measure csbench against."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import integrate, linalg, optimize, special
from scipy.sparse.linalg import LinearOperator, cg

from csbench.kernels.arrays import Array
from csbench.model.block_priors import KBlockSparse
from csbench.model.priors import Prior
from csbench.model.problem import Problem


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


def numpy_denoise(table: Array, length: int, r: Array, snr: Any) -> tuple[Array, ...]:
    """For a mixture with independent blocks: the posterior mean and variance, and by component."""
    weights, means, variances = table[:3, :, None].astype(r.dtype)
    kept, offsets = 1 / (1 + snr * variances), r - means
    logs = 0.5 * np.log(kept) - (0.5 * snr * kept) * offsets**2
    if length > 1:
        logs = logs.reshape(len(logs), -1, length).sum(axis=2)
    logs += np.log(weights)
    shares = np.exp(np.maximum(logs - logs.max(axis=0), -80))
    shares /= shares.sum(axis=0)
    shares = np.repeat(shares, length, axis=1) if length > 1 else shares
    centres = means + (1 - kept) * offsets
    mean = (shares * centres).sum(axis=0)
    variance = (shares * (variances * kept + (centres - mean) ** 2)).sum(axis=0)
    return mean, variance, shares, centres, variances * kept


def numpy_general_gamp(problem: Problem, learn: Array | None = None) -> tuple[Array, int]:
    """Undamped scalar-variance GAMP for any mixture and channel, or learning from `learn`."""
    A, (m, n), marginal = problem.A, problem.A.shape, problem.prior.marginal
    y, table = problem.y.astype(A.dtype), marginal.table if learn is None else learn.copy()
    x, s = np.full(n, marginal.mean, A.dtype), np.zeros(m, A.dtype)
    variance, tol = marginal.variance, 1e-5 if learn is None else 1e-4
    for iteration in range(1, 1001):
        predicted, kept = A @ x - variance * s, 1.0
        if problem.bins is None:
            s = y - predicted
            level = variance + problem.noise_var if learn is None else float(s @ s) / m
            s /= level
        else:
            level = variance + problem.analog_noise_var
            edges = np.clip((problem.bins.T - predicted) / math.sqrt(level), -30, 30)
            densities = np.exp(-0.5 * edges**2) / math.sqrt(2 * math.pi)
            tails = special.ndtr(edges * np.where(edges[0] > 0, -1, 1))
            chance = np.abs(tails[1] - tails[0]) + 1e-300
            shift = (densities[0] - densities[1]) / chance
            kept = float(np.mean(shift**2 + np.diff(edges * densities, axis=0)[0] / chance))
            s = (shift / math.sqrt(level)).astype(A.dtype)
        snr = m / n * kept / level
        previous, (x, spread, shares, centres, left) = (
            x,
            numpy_denoise(table, marginal.block_length, x + A.T @ s / snr, snr),
        )
        variance = float(spread.mean())
        if learn is not None:
            counts = shares.sum(axis=1) + 1e-30
            table[0], table[1] = counts / n, (learn[1] != 0) * (shares * centres).sum(1) / counts
            table[2] = (shares * centres**2).sum(axis=1) / counts + left[:, 0] - table[1] ** 2
        if np.square(x - previous).mean() < tol * variance:
            return x, iteration
    return x, iteration


def numpy_coupled_gamp(problem: Problem) -> tuple[Array, int]:
    """Undamped GAMP in float32, with a variance for each strip of a band."""
    strips, marginal = problem.A.strips, problem.prior.marginal
    energies = [np.einsum("ij,ij->j", strip.entries, strip.entries) for strip in strips]
    x, variance = np.zeros(problem.n, "f"), np.full(problem.n, marginal.variance, "f")
    y, s = problem.y.astype("f"), np.zeros(problem.m, "f")
    for iteration in range(1, 1001):
        snr, pull = np.zeros((2, problem.n), "f")
        for (rows, columns, A), energy in zip(strips, energies, strict=True):
            v = float(energy @ variance[columns]) / len(A)
            s[rows] = (y[rows] - A @ x[columns] + v * s[rows]) / (v + problem.noise_var)
            snr[columns] += energy / (v + problem.noise_var)
            pull[columns] += s[rows] @ A
        previous, (x, variance, *_) = x, numpy_denoise(marginal.table, 1, x + pull / snr, snr)
        if np.square(x - previous).mean() < 1e-5 * variance.mean():
            return x, iteration
    return x, iteration


def numpy_vamp(problem: Problem, damping: float = 0.9) -> tuple[Array, int]:
    """On `numpy.linalg.svd`, unless the matrix is an operator with orthonormal rows."""
    A, n, marginal = problem.A, problem.n, problem.prior.marginal
    if isinstance(A, np.ndarray):
        left, singular, right = np.linalg.svd(A, full_matrices=False)
        target = problem.y @ left
    else:
        singular, right, target = np.ones(problem.m), A, problem.y
    x = r = belief = np.full(n, marginal.mean)
    belief_var, noisy_var = marginal.variance, 0.0
    for iteration in range(1, 1001):
        gains = singular / (singular**2 + problem.noise_var / belief_var)
        learned, weight = gains @ singular / n, damping if iteration > 1 else 1
        view = belief + right.T @ (gains * (target - singular * (right @ belief))) / learned
        r, deviation = r + weight * (view - r), math.sqrt(belief_var * (1 / learned - 1))
        noisy_var = (weight * deviation + (1 - weight) * math.sqrt(noisy_var)) ** 2
        previous, (x, spread, *_) = x, numpy_denoise(marginal.table, 1, r, 1 / noisy_var)
        if np.square(x - previous).mean() < 1e-5 * spread.mean() * damping**2:
            break
        alpha = spread.mean() / noisy_var
        belief, belief_var = (x - alpha * r) / (1 - alpha), noisy_var * alpha / (1 - alpha)
    return x, iteration


def ridge(B: Array, y: Array, noise_var: float, iterate: bool) -> Array:
    """Through the smaller Gram matrix: by Cholesky, or by conjugate gradients to 1e-12."""
    C, is_wide = (B, True) if B.shape[0] < B.shape[1] else (B.T, False)
    target = y if is_wide else C @ y
    if iterate:
        gram = LinearOperator((len(C),) * 2, lambda v: C @ (v @ C) + noise_var * v, dtype=float)
        found = cg(gram, target, rtol=1e-12)[0]
    else:
        gram = linalg.blas.dsyrk(1.0, B.T, trans=is_wide)
        gram.flat[:: len(C) + 1] += noise_var
        found = linalg.lapack.dposv(gram, target, overwrite_a=True)[1]
    return found @ B if is_wide else found


def quad_bp_mse(sparsity: float, rate: float, noise_var: float) -> float:
    """State evolution, iterated to a relative 1e-10."""
    mse, last = sparsity, math.inf
    while abs(last - mse) > 1e-10 * mse:
        mse, last = quad_mmse(sparsity, rate / (noise_var + mse)), mse
    return mse


def scipy_lasso_mse(prior: Prior, rate: float, noise_var: float) -> float:
    """The Bernoulli-Gaussian prediction: a fixed point for each threshold, and the best of them."""
    sparsity = prior.marginal.continuous_weight

    def risk(variance: float, tau: float, cut: float) -> float:
        spread = math.sqrt(variance + tau**2)
        z = cut / spread
        tail, density = math.erfc(z / math.sqrt(2)), math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return variance * (1 - 2 * tail) + spread**2 * ((1 + z * z) * tail - 2 * z * density)

    def best_risk(tau: float) -> float:
        def mean_risk(alpha: float) -> float:
            return sparsity * risk(1, tau, alpha * tau) + (1 - sparsity) * risk(0, tau, alpha * tau)

        return optimize.minimize_scalar(mean_risk, bounds=(0, 6), options={"xatol": 1e-7}).fun

    ends = (math.sqrt((noise_var + mse) / rate) for mse in (0, sparsity))
    return best_risk(optimize.brentq(lambda t: rate * t * t - noise_var - best_risk(t), *ends))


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
