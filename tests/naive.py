"""Slow, literal versions of what the kernels compute."""

import itertools
import math

import numpy as np
from scipy import integrate, special, stats

import csbench as cs


def posterior(mixture, r, snr):
    """Each entry's posterior mean and variance from r = x + N(0, 1 / snr)."""
    weights, means, variances = (
        np.array(values)[:, None] for values in (mixture.weights, mixture.means, mixture.variances)
    )
    with np.errstate(divide="ignore"):
        log_odds = np.log(weights) + stats.norm.logpdf(r, means, np.sqrt(variances + 1 / snr))
    return moments(special.softmax(log_odds, axis=0), means, variances, r, snr)


def moments(probabilities, means, variances, r, snr):
    gains = variances / (variances + 1 / snr)
    centres = means + gains * (r - means)
    mean = (probabilities * centres).sum(axis=0)
    return mean, (probabilities * (gains / snr + (centres - mean) ** 2)).sum(axis=0)


def scalar_mmse(mixture, snr):
    deviations = np.sqrt(np.array(mixture.variances) + 1 / snr)

    def integrand(r):
        density = np.dot(mixture.weights, stats.norm.pdf(r, mixture.means, deviations))
        return density * posterior(mixture, np.array([r]), snr)[1][0]

    edges = np.unique(np.array(mixture.means) + np.arange(-10, 11, 2.5)[:, None] * deviations)
    return sum(
        integrate.fixed_quad(np.vectorize(integrand), low, high, n=40)[0]
        for low, high in itertools.pairwise(edges)
    )


def patterns(prior, n):
    """Every support pattern as its probability, its blocks' mask, and the entries' variances."""
    length = prior.entries_per_block(n)
    blocks, (inactive_var, active_var) = n // length, prior.marginal.variances
    for mask in itertools.product([False, True], repeat=blocks):
        k = sum(mask)
        if not isinstance(prior, cs.KBlockSparse):
            off, on = prior.marginal.weights
            weight = on**k * off ** (blocks - k)
        elif not 1 <= k <= prior.max_active:
            continue
        elif prior.weights is None:
            weight = 1.0
        else:
            weight = prior.weights[k - 1] / math.comb(blocks, k)
        if weight > 0:
            yield (
                weight,
                np.array(mask) == (active_var > inactive_var),
                np.repeat(np.where(mask, active_var, inactive_var), length),
            )


def block_posterior(prior, r, snr):
    weights, _, variances = (np.array(c) for c in zip(*patterns(prior, r.size), strict=True))
    log_odds = np.log(weights) + stats.norm.logpdf(r, 0, np.sqrt(variances + 1 / snr)).sum(axis=1)
    return moments(special.softmax(log_odds)[:, None], 0.0, variances, r, snr)


def exact_mmse(problem):
    """Equations (11) to (14) of the block paper: the mean, block probabilities and variances."""
    A, y = problem.A, problem.y
    log_odds, masks, means, variances = [], [], [], []
    for weight, mask, diagonal in patterns(problem.prior, problem.n):
        D = np.diag(diagonal)
        covariance = A @ D @ A.T + problem.noise_var * np.eye(len(y))
        W = D @ A.T @ np.linalg.inv(covariance)
        log_density = -0.5 * (y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(covariance)[1])
        log_odds.append(np.log(weight) + log_density)
        masks.append(mask)
        means.append(W @ y)
        variances.append(np.diag(D - W @ A @ D))
    probabilities = special.softmax(log_odds)
    mean = probabilities @ means
    return mean, probabilities @ masks, probabilities @ (variances + (means - mean) ** 2)


def gamp(problem, iterations):
    """Undamped GAMP in float64, with one variance per column."""
    A, energy, marginal = problem.A, (problem.A**2).sum(axis=0), problem.prior.marginal
    x, variance = np.full(problem.n, marginal.mean), np.full(problem.n, marginal.variance)
    s = np.zeros(problem.m)
    for _ in range(iterations):
        V = energy @ variance / problem.m
        s = (problem.y - A @ x + V * s) / (V + problem.noise_var)
        snr = energy / (V + problem.noise_var)
        x, variance = posterior(marginal, x + A.T @ s / snr, snr)
    return x


def gaussian_posterior_mean(A, y, noise_var, means, variances):
    covariance = (A * variances) @ A.T + noise_var * np.eye(len(y))
    return means + variances * (A.T @ np.linalg.solve(covariance, y - A @ means))


def relative_duality_gap(A, y, x, penalty, block_length=1):
    residual = y - A @ x
    pull = np.linalg.norm((A.T @ residual).reshape(-1, block_length), axis=1).max()
    dual_point = residual * min(1, penalty / pull)
    size = np.linalg.norm(x.reshape(-1, block_length), axis=1).sum()
    primal = 0.5 * residual @ residual + penalty * size
    return (primal - (y @ dual_point - 0.5 * dual_point @ dual_point)) / primal


def lasso_by_sign_patterns(A, y, penalties):
    """The best of the stationary points that each pattern of signs has."""
    candidates = []
    for signs in map(np.array, itertools.product([-1, 0, 1], repeat=A.shape[1])):
        x, B = np.zeros(A.shape[1]), A[:, signs != 0]
        if B.shape[1] <= len(B):
            x[signs != 0] = np.linalg.solve(B.T @ B, B.T @ y - (penalties * signs)[signs != 0])
            candidates.append(x)
    return min(candidates, key=lambda x: 0.5 * np.sum((y - A @ x) ** 2) + penalties @ np.abs(x))


def em_step(mixture, r, snr):
    """The weights, means and variances that one EM step gives."""
    weights, means, variances = (
        np.array(values)[:, None] for values in (mixture.weights, mixture.means, mixture.variances)
    )
    shares = weights * stats.norm.pdf(r, means, np.sqrt(variances + 1 / snr))
    shares /= shares.sum(axis=0)
    gains = variances / (variances + 1 / snr)
    centres = means + gains * (r - means)
    new_means = np.average(centres, axis=1, weights=shares)
    spreads = gains / snr + (centres - new_means[:, None]) ** 2
    return shares.mean(axis=1), new_means, np.average(spreads, axis=1, weights=shares)
