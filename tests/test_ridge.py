"""The genie's quick paths give what a direct solve gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import SPARSE

import csbench as cs
from csbench.algorithms.conjugate_gradients import by_refinement
from csbench.algorithms.registry import find
from csbench.kernels.arrays import read_only
from csbench.kernels.dense import gather_columns


def naive_ridge(B, y, noise_var):
    stacked = np.vstack([B, np.sqrt(noise_var) * np.eye(B.shape[1])])
    return np.linalg.lstsq(stacked, np.concatenate([y, np.zeros(B.shape[1])]))[0]


def regression(noise_var):
    rng = np.random.default_rng(0)
    B = rng.standard_normal((1501, 603)) / 100
    return B, B @ rng.standard_normal(603) + np.sqrt(noise_var) * rng.standard_normal(1501)


@pytest.mark.parametrize("microseconds", [0, 1e6])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 9, 31])
def test_gathering_is_indexing(rows, microseconds):
    A = read_only(np.random.default_rng(0).standard_normal((rows, 20)))
    columns, out = np.array([0, 3, 4, 19]), np.full((rows, 4), np.nan)
    gather_columns(A, columns, out, microseconds=microseconds)
    assert_array_equal(out, A[:, columns])


@pytest.mark.parametrize(("noise_var", "scale"), [(0.1, 1), (1e-7, 1), (1e-3, 1e-45), (1e-3, 1e45)])
def test_refinement_reaches_full_precision(noise_var, scale):
    B, y = regression(noise_var)
    u = by_refinement(read_only(scale * B), scale * y, scale**2 * noise_var)
    assert_allclose(u, naive_ridge(B, y, noise_var), rtol=0, atol=1e-10)


@pytest.mark.parametrize("flaw", ["mean", "scales", "twins", "zero column", "no signal"])
@pytest.mark.parametrize("noise_var", [0, 1e-7])
def test_a_hard_matrix_costs_no_accuracy(flaw, noise_var):
    B, y = regression(noise_var)
    if flaw == "mean":
        B += 0.01
    elif flaw == "scales":
        B *= np.geomspace(1, 1e-2, B.shape[1])
    elif flaw == "twins":
        B[:, 0] = B[:, 1] + 1e-3 * B[:, 0]
    elif flaw == "zero column":
        B[:, 0] = 0
    else:
        y[:] = 0
    problem = cs.Problem(B, y, noise_var, SPARSE, support=np.ones(B.shape[1], bool))
    expected = naive_ridge(B, y, noise_var)
    assert np.linalg.norm(cs.solve("genie", problem).x - expected) <= 1e-8 * np.linalg.norm(
        expected
    )


@pytest.mark.parametrize("prior", [SPARSE, None])
def test_the_genie_is_told_each_problems_own_support(prior):
    rng = np.random.default_rng(0)
    A, signals = rng.standard_normal((60, 100)), [SPARSE.sample(100, rng) for _ in range(3)]
    problems = [
        cs.Problem(A[:m], A[:m] @ x, 1e-12, prior, support=x != 0)
        for m, x in zip((40, 60, 50), signals, strict=True)
    ]
    assert_allclose([each.x for each in find("genie").solve(problems, {})], signals, atol=1e-9)
