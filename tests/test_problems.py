"""What every algorithm must do with awkward problems, and what a problem must refuse."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from support import SKEWED, SPARSE, db, draw, error_db

import csbench as cs

each_algorithm = pytest.mark.parametrize("name", ["gamp", "lasso", "genie", "lmmse"])

SAME_PROBLEM = {
    "scaled up": lambda p: replace(p, A=1e3 * p.A, y=1e3 * p.y, noise_var=1e6 * p.noise_var),
    "scaled down": lambda p: replace(
        p, A=1e-20 * p.A, y=1e-20 * p.y, noise_var=1e-40 * p.noise_var
    ),
    "Fortran order": lambda p: replace(p, A=np.asfortranarray(p.A)),
    "strided": lambda p: replace(p, A=np.repeat(p.A, 2, axis=1)[:, ::2]),
    "float32": lambda p: replace(p, A=p.A.astype(np.float32)),
    "y as a column": lambda p: replace(p, y=p.y[:, None]),
    "lists": lambda p: replace(p, A=p.A.tolist(), y=p.y.tolist()),
    "sparse": lambda p: replace(p, A=sparse.csr_array(p.A)),
    "operator": lambda p: replace(p, A=aslinearoperator(p.A)),
    "support only": lambda p: replace(p, components=None),
}


@each_algorithm
@pytest.mark.parametrize("form", SAME_PROBLEM)
def test_the_form_of_a_problem_does_not_matter(name, form):
    # An operator's column norms are only estimated, which moves each solve a little either way.
    trials, tolerance = (4, 0.1) if form == "operator" else (1, 0.01)
    differences = []
    for problem, x in (draw(trial=trial) for trial in range(trials)):
        estimate = cs.solve(name, SAME_PROBLEM[form](problem))
        assert estimate.converged
        differences.append(error_db(estimate, x) - error_db(cs.solve(name, problem), x))
    assert np.abs(differences).mean() < tolerance


@each_algorithm
def test_integer_entries(name):
    problem, x = draw()
    A = np.sign(problem.A).astype(np.int8)
    as_integers = replace(problem, A=A, y=A @ x + problem.y - problem.A @ x)
    assert_array_equal(
        cs.solve(name, as_integers).x, cs.solve(name, replace(as_integers, A=1.0 * A)).x
    )


@each_algorithm
@pytest.mark.parametrize("noise_var", [0, 0.01])
def test_no_measurement_means_no_signal(name, noise_var):
    estimate = cs.solve(name, replace(draw()[0], y=np.zeros(200), noise_var=noise_var))
    assert estimate.converged and not estimate.x.any()


@each_algorithm
@pytest.mark.parametrize("gamma_db", [40, np.inf])
def test_a_zero_column_keeps_its_prior_mean(name, gamma_db):
    problem, x = draw(gamma_db=gamma_db)
    column = np.flatnonzero(x)[0]
    A = np.where(np.arange(400) == column, 0, problem.A)
    y = problem.y - problem.A[:, column] * x[column]
    estimate = cs.solve(name, replace(problem, A=A, y=y))
    assert estimate.converged
    assert estimate.x[column] == pytest.approx(0, abs=1e-12)
    assert name == "lmmse" or error_db(estimate, np.where(A.any(axis=0), x, 0)) < -33


@each_algorithm
def test_more_measurements_than_unknowns(name):
    problem, x = draw(rate=2.0)
    assert error_db(cs.solve(name, problem), x) < db(1.5 * problem.noise_var)


@pytest.mark.parametrize(
    ("name", "rate"), [("gamp", 0.5), ("lasso", 0.5), ("genie", 0.2), ("lmmse", 1.2)]
)
def test_without_noise_recovery_is_exact(name, rate):
    problem, x = draw(rate=rate, gamma_db=np.inf)
    estimate = cs.solve(name, problem)
    assert estimate.converged and error_db(estimate, x) < -155


def test_an_empty_support():
    assert not cs.solve(
        "genie", replace(draw()[0], support=np.zeros(400, bool), components=None)
    ).x.any()


@pytest.mark.parametrize("rate", [0.05, 0.5, 1.5])
@pytest.mark.parametrize("prior", [SPARSE, SKEWED, cs.KBlockSparse(4, 2, 1e-3)], ids=str)
def test_linear_estimators_match_their_formula(rate, prior):
    problem, _ = draw(200, rate, 30, prior)
    marginal, known = prior.marginal, (problem.A, problem.y, problem.noise_var)
    told = (np.array(values)[problem.components] for values in (marginal.means, marginal.variances))
    assert_allclose(
        cs.solve("genie", problem).x, naive.gaussian_posterior_mean(*known, *told), atol=1e-9
    )
    alike = np.full(200, marginal.mean), np.full(200, marginal.variance)
    assert_allclose(
        cs.solve("lmmse", problem).x, naive.gaussian_posterior_mean(*known, *alike), atol=1e-9
    )


def test_a_singular_noiseless_problem_gets_the_shortest_solution():
    problem, x = draw(100, 0.3, np.inf)
    A = np.vstack([problem.A, problem.A])
    estimate = cs.solve("lmmse", replace(problem, A=A, y=A @ x))
    assert_allclose(estimate.x, np.linalg.pinv(A) @ A @ x, atol=1e-10)


def test_a_mask_is_not_enough_for_a_richer_mixture():
    with pytest.raises(cs.NotApplicable, match="components"):
        cs.solve("genie", replace(draw(prior=SKEWED)[0], components=None))


def _solve_large():
    return cs.solve("gamp", draw(n=1500)[0]).x


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_solving_from_threads_and_from_a_forked_child():
    expected = _solve_large()
    with ThreadPoolExecutor(2) as threads:
        for future in [threads.submit(_solve_large) for _ in range(4)]:
            assert_array_equal(future.result(), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(_solve_large).get(120), expected, atol=1e-6)


A, Y = np.ones((3, 4)), np.ones(3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"A": np.where(np.eye(3, 4, 1), np.nan, 1)}, "A has a NaN.*index 0, 1"),
        ({"y": [1, np.inf, 1]}, "y has a NaN or infinite"),
        ({"y": np.ones(4)}, r"y has shape \(4,\), but A is 3 x 4"),
        ({"A": np.ones(3)}, "M x N matrix"),
        ({"A": A * 1j}, "complex"),
        ({"y": Y * 1j}, "complex"),
        ({"A": aslinearoperator(A * 1j)}, "complex"),
        ({"A": "A.mat"}, "numbers"),
        ({"noise_var": -1}, "noise_var"),
        ({"prior": 0.1}, "prior"),
        ({"prior": cs.KBlockSparse(3, 1)}, "multiple of 3"),
        ({"support": [0, 2]}, "mask"),
        ({"support": [0, 1, 2, 3]}, "mask"),
        ({"A": np.broadcast_to(1.0, (10**6, 10**7))}, "too large for memory"),
    ],
)
def test_a_bad_problem_names_its_cause(arguments, cause):
    with pytest.raises(cs.InputError, match=cause):
        cs.Problem(**({"A": A, "y": Y} | arguments))


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("gmap", {}, "Did you mean 'gamp'"),
        ("lasso", {"penality": 1}, "Did you mean 'penalty'"),
        ("lasso", {"penalty": -1}, "penalty"),
        ("gamp", {"max_iter": 0}, "max_iter"),
        ("group-lasso", {"block_length": 3}, "multiple"),
        ("genie", {}, "no support"),
    ],
)
def test_a_bad_call_names_its_cause(name, parameters, cause):
    with pytest.raises(cs.InputError, match=cause):
        cs.solve(name, cs.Problem(A, Y, 0.1, SPARSE), **parameters)


def test_an_operator_without_a_transpose():
    with pytest.raises(cs.InputError, match="rmatvec"):
        cs.solve("gamp", cs.Problem(LinearOperator(A.shape, A.dot), Y, 0.1, SPARSE))


def test_the_users_own_arrays_are_left_alone():
    problem = cs.Problem(A, Y)
    assert A.flags.writeable and not (problem.A.flags.writeable or problem.y.flags.writeable)


@pytest.mark.parametrize(
    ("needs", "shown"),
    [
        ("nothing", set()),
        ("prior", {"prior", "noise_var"}),
        ("support", {"prior", "noise_var", "support", "components"}),
    ],
)
def test_an_algorithm_sees_only_what_it_declared(needs, shown):
    @cs.register("spy", needs=needs)
    def spy(problem):
        assert {name for name, value in vars(problem).items() if value is not None} == {
            "A",
            "y",
            *shown,
        }
        return np.ones(problem.n)

    assert cs.solve("spy", draw()[0]).x.all()


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(cs.InputError, match="built-in"):
        cs.register("gamp")(lambda problem: None)
