from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso
from support import SKEWED, SPARSE, db, draw, error_db

import csbench as cs


def test_it_agrees_with_an_independent_solver():
    problem, _ = draw()
    theirs = Lasso(0.02 / problem.m, fit_intercept=False, tol=1e-14, max_iter=100_000)
    theirs.fit(problem.A.copy(), problem.y.copy())
    assert_allclose(cs.solve("lasso", problem, penalty=0.02, tol=1e-12).x, theirs.coef_, atol=1e-8)


@given(
    st.integers(1, 60),
    st.integers(1, 30),
    st.sampled_from([1, 1, 3]),
    st.floats(-2.5, 0.2),
    st.sampled_from(["plain", "unequal", "correlated", "repeated", "operator"]),
)
def test_the_duality_gap_certifies_it(m, blocks, length, log_share, kind):
    rng = np.random.default_rng([m, blocks])
    A, y = rng.standard_normal((m, blocks * length)), rng.standard_normal(m)
    if kind == "unequal":
        A *= np.repeat(10 ** rng.uniform(-2, 1, blocks), length)
    elif kind == "correlated":
        A += 3 * rng.standard_normal((m, 1))
    elif kind == "repeated":
        A[:, -1] = A[:, 0]
    penalty = 10**log_share * np.abs(A.T @ y).max()
    problem = cs.Problem(aslinearoperator(A) if kind == "operator" else A, y)
    estimate = cs.solve("group-lasso", problem, block_length=length, penalty=penalty, tol=1e-8)
    assert estimate.converged
    assert naive.relative_duality_gap(A, y, estimate.x, penalty, length) <= 1.001e-8


@pytest.mark.parametrize(
    ("rate", "gamma_db"),
    [(0.15, 10), (0.23, 50), (0.3, 70), (0.33, 60), (0.5, 30), (0.5, 100), (1.5, 20)],
)
def test_the_default_stop_is_within_its_promise(rate, gamma_db):
    for trial in range(3):
        problem, x = draw(1000, rate, gamma_db, trial=trial)
        estimate, exact = cs.solve("lasso", problem), cs.solve("lasso", problem, tol=1e-9)
        assert estimate.converged and exact.converged
        assert error_db(estimate, x) == pytest.approx(error_db(exact, x), abs=0.02)
        best = cs.lasso_prediction(SPARSE, rate, problem.noise_var).penalty
        assert estimate.details["penalty"] == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize(
    ("name", "prior", "rate", "gamma_db"),
    [
        ("lasso", SPARSE, 0.2, 40),
        ("lasso", SPARSE, 0.6, 50),
        ("lasso", SKEWED, 0.8, 10),
        ("group-lasso", cs.BlockBernoulliGaussian(0.1, 5), 0.4, 30),
        ("group-lasso", cs.KBlockSparse(20, 2, weights=[0, 1]), 0.3, 30),
    ],
    ids=str,
)
def test_it_reaches_its_prediction(name, prior, rate, gamma_db):
    drawn = [draw(3000, rate, gamma_db, prior, trial) for trial in range(12)]
    errors = [error_db(cs.solve(name, problem), x) for problem, x in drawn]
    length = prior.entries_per_block(3000)
    predicted = cs.lasso_prediction(prior, rate, drawn[0][0].noise_var, block_length=length)
    assert np.median(errors) == pytest.approx(db(predicted.mse), abs=0.6)


def test_long_blocks_converge_where_the_best_penalty_vanishes():
    problem, x = draw(1200, 0.35, 120, cs.KBlockSparse(12, 3, 1e-6))
    estimate, exact = cs.solve("group-lasso", problem), cs.solve("group-lasso", problem, tol=1e-8)
    assert estimate.converged
    assert error_db(estimate, x) == pytest.approx(error_db(exact, x), abs=0.02)


def test_a_dense_signal_converges_though_its_penalty_is_tiny():
    assert cs.solve("lasso", draw(300, 1.3, 120, SKEWED)[0]).converged


def test_a_large_penalty_gives_zero_and_no_penalty_gives_least_squares():
    problem, _ = draw(100, 2.0, 20)
    assert not cs.solve("lasso", problem, penalty=1e3).x.any()
    assert_allclose(
        cs.solve("lasso", problem, penalty=0).x, np.linalg.lstsq(problem.A, problem.y)[0], atol=1e-3
    )


def test_it_does_not_claim_a_gap_that_it_missed():
    problem, _ = draw()
    assert not cs.solve("lasso", problem, max_iter=1).converged
    assert not cs.solve("lasso", problem, tol=1e-300, max_iter=3000).converged


def test_without_a_prior_it_asks_for_a_penalty():
    with pytest.raises(cs.NotApplicable, match="penalty"):
        cs.solve("lasso", replace(draw()[0], prior=None, components=None))
