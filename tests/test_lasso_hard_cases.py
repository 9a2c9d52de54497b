"""The LASSO and its peers on data that is badly scaled, has outliers, or has correlated columns."""

from itertools import product

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.sparse.linalg import aslinearoperator
from sklearn import datasets
from sklearn.linear_model import Lasso
from support import SPARSE, db, draw, error_db, experiment, run

import csbench as cs
from csbench.kernels.active_set import RIDGE, pivot

KINDS = ["plain", "units", "entry", "row", "mean", "correlated", "blur", "twins"]


def hard_matrix(kind, m, n, rng):
    A = rng.standard_normal((m, n))
    if kind == "units":
        A *= 10 ** rng.uniform(-3, 3, n)
    elif kind == "entry":
        A[3, 5] *= 10 ** rng.uniform(3, 7)
    elif kind == "row":
        A[3] *= 10 ** rng.uniform(2, 5)
    elif kind == "mean":
        A += 30
    elif kind == "correlated":
        A = A @ np.linalg.cholesky(toeplitz(0.99 ** np.arange(n))).T
    elif kind == "blur":
        A = np.exp(-0.5 * ((np.linspace(0, n - 1, m)[:, None] - np.arange(n)) / 2) ** 2)
        A *= rng.choice([-1, 1], n)
    elif kind == "twins":
        A[:, 1::2] = A[:, ::2] + 0.01 * A[:, 1::2]
    return A


def planted(kind, m, n, seed, length=1):
    """A problem, a penalty and its exact minimiser, at any scale and with no solver's help.

    Any residual r meets the optimality conditions for the blocks whose `|A_g^T r|` is the penalty.
    So those that pass it are shrunk until they meet it, and x is drawn along their gradients.
    """
    rng = np.random.default_rng([seed, m, n, KINDS.index(kind)])
    A = hard_matrix(kind, m, n, rng) * 10 ** rng.uniform(-8, 8)
    residual = rng.standard_normal(m)
    if kind == "row":
        residual[3] *= np.abs(A[0]).sum() / np.abs(A[3]).sum()
    gradient = (residual @ A).reshape(-1, length)
    correlations = np.linalg.norm(gradient, axis=1)
    penalty = np.sort(correlations)[-1 - min(m, n) // (4 * length)] * (1 + 1e-3)
    shrunk = np.minimum(penalty / correlations, 1)
    A = A * np.repeat(shrunk, length)
    sizes = np.where(shrunk < 1, rng.uniform(0.1, 1, correlations.size), 0)
    x = (gradient * (sizes / correlations)[:, None]).ravel()
    x *= 10 ** rng.uniform(0, 3) / np.median(np.abs(A @ x)[np.abs(A @ x) > 0])
    unit = 10 ** rng.uniform(-8, 8)
    return cs.Problem(A, unit * (A @ x + residual)), unit * penalty, unit * x


def objective(problem, x, penalty, length=1):
    size = np.linalg.norm(x.reshape(-1, length), axis=1).sum()
    return 0.5 * np.square(problem.y - problem.A @ x).sum() + penalty * size


def distance(found, x):
    return np.linalg.norm(found - x) / np.linalg.norm(x)


@pytest.mark.parametrize("kind", KINDS)
def test_the_lasso_finds_a_planted_minimiser(kind):
    for seed, (m, n) in product(range(4), [(150, 12), (30, 60), (150, 300)]):
        problem, penalty, x = planted(kind, m, n, seed)
        estimate = cs.solve("lasso", problem, penalty=penalty)
        assert estimate.converged and distance(estimate.x, x) < 1e-3, (seed, m, n)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_iter", [10, 100, 1000])
def test_converged_is_never_true_away_from_the_minimiser(kind, max_iter):
    for seed, length, (m, n) in product(range(2), [1, 3], [(30, 60), (150, 300)]):
        problem, penalty, x = planted(kind, m, n, seed, length)
        if seed:
            problem = cs.Problem(aslinearoperator(problem.A), problem.y)
        options = {"block_length": length, "penalty": penalty, "max_iter": max_iter}
        estimate = cs.solve("group-lasso", problem, **options)
        assert not estimate.converged or distance(estimate.x, x) < 1e-3, (seed, length, m, n)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["sklearn-lasso", "skglm", "celer", "spgl1"])
def test_nor_is_it_for_a_peer(name, kind):
    max_iter = {"skglm": 1 if kind in ("row", "blur") else 4, "celer": 4}.get(name, 300)
    for seed, tol in enumerate([1e-4, 1e-2]):
        problem, penalty, x = planted(kind, 30, 60, seed)
        estimate = cs.solve(name, problem, penalty=penalty, tol=tol, max_iter=max_iter)
        if estimate.converged:
            least = objective(problem, x, penalty)
            assert objective(problem, estimate.x, penalty) < (1 + 1e-4) * least
            assert distance(estimate.x, x) < 0.02, seed


def test_a_row_too_large_for_float64_is_not_called_converged():
    problem, x = draw()
    A = problem.A * np.where(np.arange(200) == 3, 1e10, 1)[:, None]
    estimate = cs.solve("lasso", cs.Problem(A, A @ x), penalty=0.01, max_iter=3000)
    assert not estimate.converged or error_db(estimate, x) < -25


@pytest.mark.parametrize(
    "name", ["diabetes", "wine", "breast_cancer", "digits", "iris", "linnerud"]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_reaches_scikit_learns_objective_on_raw_data(name):
    options = {"scaled": False} if name == "diabetes" else {}
    A, y = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
    problem = cs.Problem(A, y.reshape(len(y), -1)[:, 0])
    for share in (0.5, 1e-2, 1e-4, 1e-6, 1e-8):
        penalty = share * np.abs(problem.y @ A).max()
        theirs = Lasso(penalty / len(y), fit_intercept=False, tol=1e-10, precompute=True)
        theirs.set_params(max_iter=20_000).fit(A, problem.y.copy())
        ours = cs.solve("lasso", problem, penalty=penalty)
        assert ours.converged and ours.iterations < 4 * problem.n + 10
        least = objective(problem, theirs.coef_, penalty)
        assert objective(problem, ours.x, penalty) <= (1 + 1e-10) * least


@pytest.mark.parametrize("decades", [2, 4])
def test_no_penalty_is_least_squares_in_any_units(decades):
    rng, units = np.random.default_rng(0), np.logspace(-decades, decades, 12)
    A, y = rng.standard_normal((150, 12)), rng.standard_normal(150)
    estimate = cs.solve("lasso", cs.Problem(A * units, y), penalty=0)
    assert estimate.converged
    assert_allclose(estimate.x * units, np.linalg.lstsq(A, y)[0], atol=1e-7)


@pytest.mark.parametrize("m", [4, 6, 20])
def test_pivoting_matches_a_search_of_every_sign_pattern(m):
    rng = np.random.default_rng(m)
    A, y = rng.standard_normal((m, 6)), rng.standard_normal(m)
    A /= np.linalg.norm(A, axis=0)
    gram, x = A.T @ A, rng.standard_normal(6)
    factor, order, size = np.zeros((6, 6)), np.zeros(6, np.intp), 0
    for penalties in np.outer([0.01, 0.5, 0.1], rng.uniform(0.5, 2, 6)):
        size, _ = pivot(gram, penalties, x, A.T @ (y - A @ x), factor, order, size, 100)
        assert_allclose(x, naive.lasso_by_sign_patterns(A, y, penalties), atol=1e-9)
        upper, held = np.triu(factor[:size, :size]), order[:size]
        assert_allclose(upper.T @ upper, gram[np.ix_(held, held)], atol=10 * RIDGE)


@pytest.mark.parametrize("max_products", [40, 41, 150, 151])
def test_a_spent_budget_leaves_the_last_iterate(max_products):
    cell = 2000, 0.3, 50
    free, x = draw(*cell, matrix="gaussian-lazy")
    limited, _ = draw(*cell, matrix={"name": "gaussian-lazy", "max_products": max_products})
    estimate = cs.solve("lasso", limited)
    assert not estimate.converged
    stopped = cs.solve("lasso", free, max_iter=max_products // 2 - 5)
    assert error_db(estimate, x) < error_db(stopped, x) + 0.1 < db(np.mean(x**2)) - 8


def test_raising_the_budget_solves_again_what_it_cut_short(tmp_path):
    def statuses(max_products):
        matrix = {"name": "gaussian-lazy", "max_products": max_products}
        return set(run(experiment("lasso", matrix=matrix), tmp_path)["status"])

    assert statuses(10) == {"not-converged"}
    assert statuses(2000) == {"ok"}


@pytest.mark.parametrize("name", ["sklearn-lasso", "skglm", "celer"])
def test_a_peer_recovers_without_noise(name):
    problem, x = draw(200, 0.5, np.inf)
    estimate = cs.solve(name, problem)
    assert estimate.converged and error_db(estimate, x) < -140


@pytest.mark.parametrize("name", ["sklearn-lasso", "skglm", "celer"])
@pytest.mark.parametrize("gamma_db", [90, 120])
def test_a_peer_follows_its_path_to_the_end(name, gamma_db):
    problem, x = draw(200, 0.5, gamma_db)
    theirs = cs.solve(name, problem)
    assert theirs.converged
    assert error_db(theirs, x) == pytest.approx(error_db(cs.solve("lasso", problem), x), abs=0.05)


@pytest.mark.parametrize(("of_A", "of_x"), [(1, 1e-12), (1e-12, 1), (1e12, 1e12)])
@pytest.mark.parametrize("gamma_db", [40, np.inf])
def test_omp_is_the_same_in_any_units(of_A, of_x, gamma_db):
    problem, _ = draw(gamma_db=gamma_db)
    unit = of_A * of_x
    scaled = cs.Problem(of_A * problem.A, unit * problem.y, unit**2 * problem.noise_var, SPARSE)
    estimate = cs.solve("sklearn-omp", scaled)
    assert estimate.converged
    assert_allclose(estimate.x / of_x, cs.solve("sklearn-omp", problem).x, atol=1e-9)


def test_spgl1_returns_an_estimate_at_its_cap():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((40, 80)) * np.logspace(-2, 2, 80)
    problem = cs.Problem(A, A @ (rng.standard_normal(80) * (rng.random(80) < 0.3)))
    estimate = cs.solve("spgl1", problem, penalty=1e-3, max_iter=10_001)
    assert estimate.iterations == 10_001 and not estimate.converged
