from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator
from support import BINARY, SKEWED, SPARSE, TERNARY, db, draw, error_db

import csbench as cs
from csbench.algorithms.registry import find


@pytest.mark.parametrize("prior", [SPARSE, SKEWED], ids=str)
def test_iterates_match_the_naive_twin(prior):
    problem, _ = draw(n=1000, gamma_db=20, prior=prior)
    for iterations in (1, 4):
        estimate = cs.solve("gamp", problem, max_iter=iterations)
        assert (estimate.iterations, estimate.converged) == (iterations, False)
        assert_allclose(estimate.x, naive.gamp(problem, iterations), atol=1e-2)


@pytest.mark.parametrize("gamma_db", [10, 50, 70, 120])
def test_packing_the_matrix_does_not_show_in_the_mse(gamma_db):
    problem, x = draw(n=1000, gamma_db=gamma_db)
    exact = db(np.mean((naive.gamp(problem, 100) - x) ** 2))
    assert error_db(cs.solve("gamp", problem, tol=1e-8), x) == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize(
    ("prior", "rate", "gamma_db"),
    [
        (SPARSE, 0.3, 50),
        (SPARSE, 0.15, 60),
        (BINARY, 0.4, 10),
        (TERNARY, 0.3, 15),
        (SKEWED, 0.7, 20),
        (cs.BlockBernoulliGaussian(0.1, 4), 0.25, 40),
        (cs.KBlockSparse(10, 2, 1e-4, weights=[0, 1]), 0.4, 30),
    ],
    ids=str,
)
def test_it_reaches_its_prediction(prior, rate, gamma_db):
    drawn = [draw(3000, rate, gamma_db, prior, trial) for trial in range(12)]
    errors = [error_db(cs.solve("gamp", problem), x) for problem, x in drawn]
    predicted = cs.replica(prior, rate, drawn[0][0].noise_var).bp_mse
    assert np.median(errors) == pytest.approx(db(predicted), abs=0.6)


@pytest.mark.parametrize("gamma_db", [0, 30, 60, 90, 120])
def test_small_problems_need_no_tuning(gamma_db):
    excess = []
    for trial in range(40):
        problem, x = draw(200, 0.5, gamma_db, trial=trial)
        estimate = cs.solve("gamp", problem)
        assert estimate.converged
        excess.append(error_db(estimate, x))
    assert np.median(excess) == pytest.approx(
        db(cs.replica(SPARSE, 0.5, problem.noise_var).mmse), abs=1
    )


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_batch_agrees_with_single_solves(is_packed, monkeypatch):
    if not is_packed:
        monkeypatch.setattr("csbench.linear.stored._WORTH_PACKING", np.inf)
    experiment = cs.Experiment(
        n=1000, rate=[0.35, 0.5, 0.613], gamma_db=[10, 30, 60, 110], prior=SPARSE, algorithms=[]
    )
    instances = [
        experiment.instance(rate=c.m / c.n, noise_var=c.noise_var)
        for c in experiment.settings[0].cells
    ]
    for name in ("gamp", "lasso", "genie", "lmmse"):
        together = find(name).solve([instance.problem for instance in instances], {})
        apart = [
            abs(error_db(estimate, each.x) - error_db(cs.solve(name, each.problem), each.x))
            for each, estimate in zip(instances, together, strict=True)
        ]
        # A batch is packed at its tallest matrix's scale, so its rounding is another.
        assert np.mean(apart) < 0.005 and max(apart) < (0.05 if is_packed else 0.01), name


def test_with_a_gaussian_prior_it_is_the_linear_estimator():
    problem, _ = draw(prior=cs.BernoulliGaussian(1), gamma_db=20)
    assert_allclose(cs.solve("gamp", problem, tol=1e-9).x, cs.solve("lmmse", problem).x, atol=0.01)


@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("kind", ["shifted", "rank one", "ill-conditioned"])
def test_on_a_hostile_matrix_it_is_finite_and_honest(kind, wrap):
    problem, x = draw()
    left, _, right = np.linalg.svd(problem.A, full_matrices=False)
    A = {
        "shifted": problem.A + 1,
        "rank one": np.outer(left[0], right[0]),
        "ill-conditioned": left * np.geomspace(1, 1e-6, 200) @ right,
    }[kind]
    y = A @ x + problem.y - problem.A @ x
    estimate = cs.solve("gamp", replace(problem, A=wrap(A), y=y))
    assert error_db(estimate, x) < db(np.mean(x**2)) + 3
    if estimate.converged:
        assert np.mean((y - A @ estimate.x) ** 2) < 10 * problem.noise_var


def test_a_signal_far_larger_than_the_prior_does_not_break_it():
    problem, x = draw()
    assert np.isfinite(error_db(cs.solve("gamp", replace(problem, y=1e6 * problem.y)), 1e6 * x))
