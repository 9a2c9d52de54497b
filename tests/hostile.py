"""Seeded problems whose matrices break what message passing assumes."""

import numpy as np
from scipy.linalg import toeplitz

import csbench as cs

PRIOR = cs.BernoulliGaussian(0.1)


def _some(count, rng):
    return rng.choice(count, rng.choice([1, 1, 3, 10]), replace=False)


def entries(A, severity, rng):
    rows = _some(len(A), rng)
    A[rows, rng.integers(A.shape[1], size=rows.size)] *= 10 ** (1 + 9 * severity)
    return A


def rows(A, severity, rng):
    A[_some(len(A), rng)] *= 10 ** (0.5 + 9 * severity)
    return A


def columns(A, severity, rng):
    A[:, _some(A.shape[1], rng)] *= 10 ** (0.5 + 9 * severity)
    return A


def row_units(A, severity, rng):
    return A * 10 ** (4 * severity * rng.random((len(A), 1)))


def column_units(A, severity, rng):
    return A * 10 ** (4 * severity * rng.random(A.shape[1]))


def neighbours(A, severity, rng):
    """Each column is correlated with the next."""
    correlation = 1 - 0.7 * 10 ** (-2 * severity)
    return A @ np.linalg.cholesky(toeplitz(correlation ** np.arange(A.shape[1]))).T


def factors(A, severity, rng):
    """All columns share a few strong directions."""
    shared = rng.standard_normal((len(A), 3)) @ rng.standard_normal((3, A.shape[1]))
    return A + shared * A.std() * 10 ** (4 * severity - 1)


def spectrum(A, severity, rng):
    left, _, right = np.linalg.svd(A, full_matrices=False)
    singular = np.geomspace(1, 10 ** (-0.5 - 3.5 * severity), len(right))
    return left * (singular * np.linalg.norm(A) / np.linalg.norm(singular)) @ right


KINDS = entries, rows, columns, row_units, column_units, neighbours, factors, spectrum


def draw(kind, seed):
    """A problem and its signal. Before `kind` changes it, the problem is an easy one.

    The larger shapes are packed, and the smallest is not.
    """
    rng = np.random.default_rng([KINDS.index(kind), seed])
    m, n = [(150, 300), (100, 160), (240, 180)][seed % 3]
    scale, noise_var = 10 ** rng.uniform(-8, 8), 10 ** rng.uniform(-7, -3)
    A = kind(rng.standard_normal((m, n)) / n**0.5, rng.random(), rng)
    x = PRIOR.sample(n, rng)
    y = A @ x + noise_var**0.5 * rng.standard_normal(m)
    return cs.Problem(scale * A, scale * y, scale**2 * noise_var, PRIOR), x
