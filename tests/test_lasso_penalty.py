"""The LASSO's default penalty suits the matrix in hand."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.sparse.linalg import aslinearoperator
from support import SPARSE, db, draw, error_db, experiment

import csbench as cs
from csbench.algorithms.registry import find
from csbench.algorithms.spectrum import Likeness
from csbench.linear.maps import products_of
from csbench.theory.spectral_lasso import Spectrum, spectral_penalty


def conditioned(condition):
    return {"name": "ill-conditioned", "condition": condition}


def loss_db(drawn, name="lasso"):
    """The default's MSE over that of the best fixed penalty, from 1/16 to 16 times its own."""

    def solved(**options):
        estimates = [cs.solve(name, problem, **options) for problem, _ in drawn]
        errors = [
            np.mean((found.x - x) ** 2) for found, (_, x) in zip(estimates, drawn, strict=True)
        ]
        return np.mean(errors), np.median([found.details["penalty"] for found in estimates])

    default, penalty = solved()
    fixed = [solved(penalty=penalty * 2.0**power)[0] for power in (-4, -2, -1, 0, 1, 2, 4)]
    return db(default / min(fixed))


def users_problem(kind, trial, m=150, n=300, noise_var=1e-4):
    rng = np.random.default_rng(trial)
    A = rng.standard_normal((m, n)) / np.sqrt(n)
    if kind == "toeplitz":
        A = A @ np.linalg.cholesky(toeplitz(0.9 ** np.arange(n))).T
    elif kind == "blur":
        A = toeplitz(np.exp(-0.5 * (np.arange(n) / 2) ** 2)) / 2
    elif kind == "units":
        A *= np.logspace(-1, 1, n)
    elif kind == "entry":
        A[3, 5] = 1000
    elif kind == "row":
        A[3] *= 1000
    x = SPARSE.sample(n, rng)
    y = A @ x + np.sqrt(noise_var) * rng.standard_normal(len(A))
    return cs.Problem(A, y, noise_var, SPARSE), x


@pytest.mark.parametrize(("rate", "gamma_db"), [(0.25, 30), (0.6, 50)])
@pytest.mark.parametrize(
    "matrix",
    [
        *("gaussian", "rademacher", "shifted", "row-orthogonal", "dct", "coupled"),
        *map(conditioned, [10, 100, 10_000]),
    ],
    ids=str,
)
def test_it_is_near_the_best_on_every_built_in_matrix(matrix, rate, gamma_db):
    drawn = [draw(300, rate, gamma_db, trial=trial, matrix=matrix) for trial in range(4)]
    assert loss_db(drawn) < 0.5


@pytest.mark.parametrize("kind", ["toeplitz", "blur", "units", "entry", "row"])
def test_it_is_sensible_on_a_users_matrix(kind):
    assert loss_db([users_problem(kind, trial) for trial in range(4)]) < 1


def test_it_suits_blocks_too():
    prior, matrix = cs.BlockBernoulliGaussian(0.1, 4), conditioned(100)
    drawn = [draw(300, 0.6, 30, prior, trial, matrix=matrix) for trial in range(4)]
    assert loss_db(drawn, "group-lasso") < 0.5


def default_penalty(problem):
    return cs.solve("lasso", problem, max_iter=1).details["penalty"]


def test_one_large_entry_leaves_it_alone():
    plain, with_entry = (default_penalty(users_problem(kind, 0)[0]) for kind in ("plain", "entry"))
    assert with_entry == pytest.approx(plain, rel=0.3)


@pytest.mark.parametrize("rate", [0.6, 1.5])
def test_it_follows_the_scale_and_needs_only_products(rate):
    problem, _ = draw(600, rate, 50, matrix=conditioned(1000))
    scaled = cs.Problem(1e-9 * problem.A, 1e-9 * problem.y, 1e-18 * problem.noise_var, SPARSE)
    operator = cs.Problem(aslinearoperator(problem.A), problem.y, problem.noise_var, SPARSE)
    penalty = default_penalty(problem)
    assert 1e18 * default_penalty(scaled) == pytest.approx(penalty, rel=0.01)
    assert default_penalty(operator) == pytest.approx(penalty, rel=0.4)


def test_without_noise_an_ill_conditioned_matrix_recovers_exactly():
    problem, x = draw(300, 0.7, np.inf, matrix=conditioned(100))
    estimate = cs.solve("lasso", problem)
    assert estimate.converged and db(np.mean((estimate.x - x) ** 2)) < -140


@pytest.mark.parametrize(("rate", "noise_var"), [(0.5, 1e-2), (0.5, 1e-6), (2, 1e-3)])
def test_on_a_gaussian_spectrum_the_two_theories_agree(rate, noise_var):
    A = np.random.default_rng(0).standard_normal((int(400 * rate), 400)) / 20
    values = np.linalg.svd(A, compute_uv=False) ** 2
    spectrum = Spectrum(values, np.full(values.size, 1 / 400))
    choice = spectral_penalty(SPARSE, 1, noise_var, spectrum, np.ones(400))
    best = cs.lasso_prediction(SPARSE, rate, noise_var).penalty
    assert choice.penalty == pytest.approx(best, rel=0.2)


@pytest.mark.parametrize("matrix", ["gaussian", "rademacher", "shifted"])
@pytest.mark.parametrize(("n", "rate"), [(40, 0.5), (300, 0.1), (300, 0.5), (100, 3)])
def test_iid_matrices_are_recognised(matrix, n, rate):
    for trial in range(10):
        problem, _ = draw(n, rate, trial=trial, matrix=matrix)
        assert Likeness(products_of([problem])).follows_iid_theory(0)


def test_problems_that_share_their_exact_passes_reach_the_optimum():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((150, 300)).cumsum(axis=1) / 100  # hard enough to need pivots
    problems = [cs.Problem(A[:m], rng.standard_normal(m)) for m in range(60, 151, 10)]
    together = find("lasso").solve(problems, {"penalty": 0.05})
    for problem, estimate in zip(problems, together, strict=True):
        gradient = problem.A.T @ (problem.y - problem.A @ estimate.x)
        active = estimate.x != 0
        assert estimate.converged and np.abs(gradient).max() < 0.05 * 1.01
        assert gradient[active] == pytest.approx(0.05 * np.sign(estimate.x[active]), rel=0.01)


def test_a_batch_of_several_heights_agrees_with_single_solves():
    cells = experiment([], n=600, rate=[0.1, 0.35, 0.6], gamma_db=[10, 30, 60])
    instances = [
        cells.instance(rate=cell.m / cell.n, noise_var=cell.noise_var)
        for cell in cells.settings[0].cells
    ]
    together = find("lasso").solve([instance.problem for instance in instances], {})
    for instance, estimate in zip(instances, together, strict=True):
        alone = cs.solve("lasso", instance.problem)
        assert estimate.details["penalty"] == pytest.approx(alone.details["penalty"])
        assert error_db(estimate, instance.x) == pytest.approx(
            error_db(alone, instance.x), abs=0.01
        )


def test_choosing_spends_none_of_the_lazy_matrixs_products():
    problem, _ = draw(matrix={"name": "gaussian-lazy", "max_products": 1})
    likeness = Likeness(products_of([problem]))
    assert likeness.follows_iid_theory(0) and likeness.is_benign(0)
