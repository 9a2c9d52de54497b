"""A ratio means something only if the baseline computes the same thing."""

import pytest
from numpy.testing import assert_allclose
from support import SPARSE, draw, error_db

import csbench as cs
from benchmarks import baselines, wide


def test_numpy_gamp():
    problem, x = draw(n=2000)
    theirs, iterations = baselines.numpy_gamp(
        problem.A.astype("f"), problem.y, problem.noise_var, 0.1
    )
    ours = cs.solve("gamp", problem)
    assert error_db(cs.Estimate(theirs), x) == pytest.approx(error_db(ours, x), abs=0.05)
    assert abs(iterations - ours.iterations) <= 3


@pytest.mark.parametrize("snr", [0.1, 30, 1e7])
def test_quad_mmse(snr):
    assert baselines.quad_mmse(0.1, snr) == pytest.approx(SPARSE.mmse(snr), rel=1e-11)


def test_cholesky_per_pattern():
    problem, _ = draw(60, 0.5, 10, cs.KBlockSparse(6, 3, 1e-3))
    theirs = baselines.cholesky_per_pattern(problem.A, problem.y, problem.noise_var, problem.prior)
    assert_allclose(theirs, cs.solve("exact-mmse", problem).x, atol=1e-10)


@pytest.mark.parametrize("case", wide.CASES, ids=lambda case: f"{case.algorithm} {case.title}")
def test_each_wide_baseline_is_as_accurate(case):
    problem, x = draw(1000, 0.4, 40, **{"prior": wide.SPARSER} | case.keys)
    ours = error_db(cs.solve(case.algorithm, problem), x)
    for rival in case.rivals(problem).values():
        assert error_db(cs.Estimate(rival()), x) == pytest.approx(ours, abs=wide.AS_GOOD_DB)


def test_theory_baselines():
    point = SPARSE, 0.3, 1e-3
    assert baselines.quad_bp_mse(0.1, *point[1:]) == pytest.approx(cs.replica(*point).bp_mse)
    assert baselines.scipy_lasso_mse(*point) == pytest.approx(cs.lasso_prediction(*point).mse)
