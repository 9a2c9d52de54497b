"""A ratio means something only if the baseline computes the same thing."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SKEWED, SPARSE, draw, error_db, experiment

import csbench as cs
from benchmarks import lassos, wide
from benchmarks.baselines import denoisers, exact, gamp, grid, ridge, theory, vamp
from csbench.algorithms.registry import find
from csbench.model.trial import Trial


def assert_same_solve(theirs, ours, x):
    estimate, iterations = theirs
    assert error_db(cs.Estimate(estimate), x) == pytest.approx(error_db(ours, x), abs=0.05)
    assert abs(iterations - ours.iterations) <= 3


@pytest.mark.parametrize("block_bytes", [None, 2**19])
def test_numpy_gamp(block_bytes):
    problem, x = draw(n=2000)
    given = problem.A.astype("f"), problem.y, problem.noise_var, 0.1
    theirs = gamp.numpy_gamp(*given, block_bytes=block_bytes)
    assert_same_solve(theirs, cs.solve("gamp", problem), x)


def test_the_grid_in_one_product_is_each_cell_alone():
    (setting,) = experiment([], n=1500, rate=[0.35, 0.4, 0.5], gamma_db=[10, 30, 70]).settings
    trial = Trial(setting.model, setting.cells[-1], 0)
    A = trial.drawn.A.astype("f")
    problems = [replace(each, A=A[: each.m]) for each in trial.problems(setting.cells)]
    together = grid.numpy_grid_gamp(problems, 0.1, [3] + [1000] * 8)
    assert together[0][1] == 3
    solved = zip(setting.cells, problems, together, find("gamp").solve(problems, {}), strict=True)
    apart = []
    for cell, problem, (theirs, iterations), ours in list(solved)[1:]:
        x = trial.truth(cell).x
        apart.append(error_db(cs.Estimate(theirs), x) - error_db(ours, x))
        alone, count = gamp.numpy_gamp(problem.A, problem.y, problem.noise_var, 0.1)
        assert_allclose(theirs, alone, atol=1e-3)
        assert abs(iterations - count) <= 1
    # csbench has a variance for each column, which shows a little in a single cell.
    assert abs(np.mean(apart)) < 0.05 and np.abs(apart).max() < 0.2


@pytest.mark.parametrize("decompose", [vamp.by_eigenvectors, vamp.by_tridiagonal_form])
@pytest.mark.parametrize("matrix", ["gaussian", {"name": "ill-conditioned", "condition": 100}])
def test_numpy_vamp(decompose, matrix):
    problem, x = draw(1000, 0.4, 50, matrix=matrix)
    assert_same_solve(vamp.numpy_vamp(problem, decompose), cs.solve("vamp", problem), x)


def test_the_denoisers():
    r = np.random.default_rng(0).standard_normal(60)
    mean, variance = naive.posterior(SPARSE.marginal, r, 9.0)
    assert_allclose(denoisers.sparse_moments(r, np.full(60, 9.0), 0.1), [mean, variance])
    found, mse = denoisers.sparse_mean(r.copy(), 9.0, 0.1)
    assert_allclose([*found, mse], [*mean, variance.mean()])

    mean, variance = naive.posterior(SKEWED.marginal, r, 9.0)
    found, mse, (counts, sums, squares) = denoisers.mixture_mean(r, 9.0, SKEWED.marginal.table)
    assert_allclose([*found, mse], [*mean, variance.mean()])
    learned = counts / 60, sums / counts, squares / counts - (sums / counts) ** 2
    assert_allclose(learned, naive.em_step(SKEWED.marginal, r, 9.0))


@pytest.mark.parametrize("rate", [0.3, 3])
def test_ridge_regressions(rate):
    problem, _ = draw(100, rate)
    given = problem.A, problem.y, 0.01
    expected = naive.gaussian_posterior_mean(*given, np.zeros(100), 1.0)
    assert_allclose(ridge.by_cholesky(*given), expected, atol=1e-5)
    assert_allclose(ridge.by_conjugate_gradients(*given, 30, float), expected, atol=1e-5)


@pytest.mark.parametrize("peer", ["skglm", "celer", "scikit-learn"])
def test_each_library_solves_the_same_lasso(peer):
    problem, _ = draw(100)
    theirs = lassos.fit_with(peer, np.asfortranarray(problem.A), problem.y, 0.01, 1e-10)
    assert naive.relative_duality_gap(problem.A, problem.y, theirs, 0.01) < 1e-6


def test_numpy_mmse():
    snr = np.geomspace(0.1, 1e8, 2500)
    assert_allclose(theory.numpy_mmse(0.1, snr), SPARSE.mmse(snr), rtol=1e-13)


@pytest.mark.parametrize("most", [1, 2, 3, 6])
@pytest.mark.parametrize("inactive_var", [0, 1e-3])
def test_shared_prefix_mmse(most, inactive_var):
    problem, _ = draw(60, 0.5, 10, cs.KBlockSparse(6, most, inactive_var))
    theirs = exact.shared_prefix_mmse(problem.A, problem.y, problem.noise_var, problem.prior)
    assert_allclose(theirs, cs.solve("exact-mmse", problem).x, atol=1e-10)


@pytest.mark.parametrize("case", wide.CASES, ids=lambda case: f"{case.algorithm} {case.title}")
def test_each_wide_baseline_is_as_accurate(case):
    problem, x = draw(1000, 0.4, 40, **{"prior": wide.SPARSER} | case.keys)
    if case.single and isinstance(problem.A, np.ndarray):
        problem = replace(problem, A=problem.A.astype(np.float32))
    ours = error_db(cs.solve(case.algorithm, problem), x)
    for rival in case.rivals(problem).values():
        assert error_db(cs.Estimate(rival()), x) == pytest.approx(ours, abs=wide.AS_GOOD_DB)


def test_theory_baselines():
    point = SPARSE, 0.3, 1e-3
    assert theory.numpy_bp_mse(0.1, *point[1:]) == pytest.approx(cs.replica(*point).bp_mse)
    assert theory.scipy_lasso_mse(0.1, *point[1:]) == pytest.approx(cs.lasso_prediction(*point).mse)
