"""The ensembles, their bounds, and what the algorithms make of them."""

from dataclasses import dataclass, replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator
from support import BINARY, SKEWED, SPARSE, db, draw, error_db, experiment, median_db

import csbench as cs
from csbench.algorithms import registry
from csbench.errors import OverBudget
from csbench.model.matrices.iid import GaussianMatrix
from csbench.model.registry import built_in
from csbench.theory.system import System

GAUSSIAN = cs.BernoulliGaussian(1)


def conditioned(condition):
    return {"name": "ill-conditioned", "condition": condition}


def entries(matrix, n=200, rate=0.4):
    return draw(n, rate, matrix=matrix)[0].A @ np.eye(n)


@pytest.mark.parametrize("matrix", built_in("matrix"))
def test_rows_have_unit_norm_and_the_transpose_is_right(matrix):
    A = draw(200, 0.4, matrix=matrix)[0].A
    dense = A @ np.eye(200)
    assert_allclose((A.T @ np.eye(80)).T, dense, atol=1e-12)
    shift = 0.1 if matrix == "shifted" else 0
    mean = (8 / 80 / 200) ** 0.5 if matrix == "sparse-binary" else shift
    assert np.mean((dense - shift) ** 2) * 200 == pytest.approx(1, abs=0.04)
    assert np.mean(dense) == pytest.approx(mean, abs=0.003)


@pytest.mark.parametrize("matrix", ["gaussian", "rademacher", "shifted"])
def test_a_lower_rate_takes_the_first_rows(matrix):
    assert_allclose(entries(matrix, rate=0.2), entries(matrix)[:40], atol=1e-12)


def test_each_has_the_spectrum_that_its_name_says():
    for matrix in ("row-orthogonal", "dct"):
        assert_allclose(np.linalg.svd(entries(matrix))[1], 1)
    assert_allclose(np.linalg.svd(entries("row-orthogonal", rate=2))[1], np.sqrt(2))
    for rate in (0.4, 2):
        assert np.linalg.cond(entries(conditioned(1e4), rate=rate)) == pytest.approx(1e4)
    assert_allclose(np.abs(entries("rademacher")), 200**-0.5, rtol=1e-7)


def test_the_dct_works_at_a_million_unknowns():
    problem, x = draw(2**20, 0.4, 20, matrix="dct")
    predicted = db(cs.replica(SPARSE, problem.m / problem.n, 0.01, matrix="dct").bp_mse)
    assert error_db(cs.solve("vamp", problem), x) == pytest.approx(predicted, abs=0.1)


@dataclass(frozen=True)
class MarchenkoPastur(GaussianMatrix):
    def eigenvalues(self, rate):
        angles = np.pi * (np.arange(100) + 0.5) / 100
        values = 1 + rate[..., None] + 2 * np.sqrt(rate)[..., None] * np.cos(angles)
        weights = np.sin(angles) ** 2 / values
        return values, weights / weights.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("prior", [SPARSE, BINARY, SKEWED, GAUSSIAN], ids=str)
def test_the_marchenko_pastur_law_gives_tanakas_answer(prior):
    point = [0.05, 0.15, 0.17, 0.2, 0.3, 0.45, 2, 30], np.array([[0], [1e-6], [1e-2], [3]])
    spectral, tanaka = cs.replica(prior, *point, MarchenkoPastur()), cs.replica(prior, *point)
    assert (spectral.n_fixed_points == tanaka.n_fixed_points).all()
    for name in ("mmse", "bp_mse", "genie_mse"):
        assert_allclose(getattr(spectral, name), getattr(tanaka, name), rtol=1e-8, atol=1e-100)


def test_and_tanakas_thresholds():
    found = (vars(cs.thresholds(SPARSE, 1e-6, m)) for m in (MarchenkoPastur(), "gaussian"))
    assert next(found) == pytest.approx(next(found), rel=1e-8)


@pytest.mark.parametrize("rate", [0.4, 2])
def test_for_a_gaussian_prior_the_bound_is_the_linear_estimators(rate):
    A = entries(conditioned(100), n=800, rate=rate)
    exact = np.mean(1 / (1 + np.maximum(np.linalg.eigvalsh(A.T @ A), 0) / 1e-3))
    assert cs.replica(GAUSSIAN, rate, 1e-3, conditioned(100)).mmse == pytest.approx(exact, rel=0.01)


def test_the_free_energy_is_the_information_that_the_mmse_implies():
    """Each root's free energy has a slope of (rate - h) / 2 in ln(noise_var), by I-MMSE."""
    curve, rate = System.of(SPARSE, conditioned(10)).curve(), np.full(2, 0.19)
    noise_var = 1e-6 * np.exp([-1e-4, 1e-4])
    roots = curve.roots(rate, noise_var, curve.turns(noise_var))
    slopes = np.diff(curve.free_energy(roots, rate, noise_var), axis=0)[0] / 2e-4
    s = roots.mean(axis=0)
    assert s.size == 2
    assert_allclose(slopes, (0.19 - s * SPARSE.mmse(s)) / 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "matrix"),
    [
        ("vamp", "row-orthogonal"),
        ("vamp", conditioned(100)),
        ("gamp", "rademacher"),
        ("gamp", "shifted"),
    ],
    ids=str,
)
def test_algorithms_reach_their_predictions(algorithm, matrix):
    predicted = db(cs.replica(SPARSE, 0.5, 1e-3, matrix).bp_mse)
    found = median_db(algorithm, 101, 800, 0.5, 30, matrix=matrix)
    assert found == pytest.approx(predicted, abs=0.5)


@pytest.mark.parametrize("wrap", [np.asarray, aslinearoperator])
def test_gamp_handles_a_mean_and_unequal_columns_by_itself(wrap):
    problem, x = draw(1000, 0.6)
    A = (problem.A + 0.5) * np.random.default_rng(0).permutation(np.geomspace(0.3, 3, 1000))
    problem = replace(problem, A=A, y=A @ x + problem.y - problem.A @ x)
    estimate = cs.solve("gamp", replace(problem, A=wrap(A)))
    assert estimate.converged
    assert error_db(estimate, x) < error_db(cs.solve("genie", problem), x) + 3


def test_gamp_says_when_it_cannot_converge_and_is_no_worse_than_guessing():
    for trial in range(4):
        problem, x = draw(500, 0.5, 50, trial=trial, matrix=conditioned(1e4))
        estimate = cs.solve("gamp", problem)
        assert not estimate.converged
        assert error_db(estimate, x) < db(np.mean(x**2)) + 0.5


@pytest.mark.parametrize("channel", ["gaussian", "sign"])
@pytest.mark.parametrize("matrix", [*built_in("matrix"), conditioned(1e8)], ids=str)
def test_no_algorithm_returns_nan(matrix, channel):
    problem, _ = draw(60, 0.5, 30, matrix=matrix, channel=channel)
    solved = 0
    for name in registry.BUILT_IN:
        try:
            solved += np.isfinite(cs.solve(name, problem).x).all()
        except (cs.NotApplicable, OverBudget):
            continue
    assert solved >= 7


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"matrix": "dct", "rate": 1.5}, "rate is at most 1"),
        ({"matrix": conditioned(0.5)}, "condition must be"),
        ({"matrix": ["dct", "DCT"]}, "twice"),
        ({"matrix": ["shifted", {"name": "shifted", "mean": 0.1}]}, "are the same"),
        ({"matrix": []}, "empty list"),
        ({"matrix": "ortogonal"}, "row-orthogonal"),
        ({"channel": "quantized"}, "needs 'bits'"),
        ({"channel": {"name": "quantized", "bits": 40}}, "from 1 to 16"),
    ],
    ids=str,
)
def test_bad_input_names_its_cause(keys, cause):
    with pytest.raises(cs.InputError, match=cause):
        experiment("gamp", **keys)


def test_theory_offers_no_dct_with_more_rows_than_columns():
    with pytest.raises(cs.InputError, match="rate is at most 1"):
        cs.replica(SPARSE, [0.5, 2], 1e-4, "dct")
    dct, tall = (cs.least_rate(SPARSE, [1e-4, 1e-6], 1e-4, m).bp for m in ("dct", "row-orthogonal"))
    assert tall[0] < 1 < tall[1] and dct.tolist() == pytest.approx([tall[0], np.inf])


def test_a_new_ensemble_has_no_bound_until_it_claims_one():
    @dataclass(frozen=True)
    class Ones(cs.Matrix):
        name = "ones"

        def sample(self, m, n, rng):
            return np.ones((m, n))

    with pytest.raises(cs.NotApplicable, match="ones matrix"):
        cs.replica(SPARSE, 0.5, 1e-3, Ones())


def test_none_is_the_default_matrix_and_channel():
    (first,), (second,) = (
        experiment("gamp", **keys).settings for keys in ({}, {"matrix": None, "channel": None})
    )
    assert first.model.key == second.model.key


@pytest.mark.parametrize("name", ["gamp", "em-gamp"])
def test_centring_does_not_lose_a_constant_column(name):
    problem, x = draw()
    A = np.column_stack([np.ones(200), problem.A])
    estimate = cs.solve(name, cs.Problem(A, problem.y + 2, problem.noise_var, SPARSE))
    assert estimate.x[0] == pytest.approx(2, abs=0.01)
    assert db(np.mean((estimate.x[1:] - x) ** 2)) < -40


def test_a_mean_leaves_the_default_penalty_alone():
    plain, shifted = (draw(matrix=matrix)[0] for matrix in ("gaussian", "shifted"))
    problems = plain, shifted, replace(shifted, A=aslinearoperator(shifted.A))
    penalties = [cs.solve("lasso", each, max_iter=1).details["penalty"] for each in problems]
    assert_allclose(penalties, penalties[0], rtol=0.03)


def test_with_a_mean_and_bins_gamp_uses_the_linear_model():
    problem, x = draw(matrix="shifted", channel={"name": "quantized", "bits": 10})
    estimate = cs.solve("gamp", problem)
    assert estimate.converged and error_db(estimate, x) < -40


@pytest.mark.parametrize("matrix", ["gaussian", conditioned(1e4)], ids=str)
def test_a_large_linear_estimate_is_exact_whichever_way_it_is_found(matrix):
    problem, _ = draw(6000, 0.1, matrix=matrix)
    exact = naive.gaussian_posterior_mean(problem.A, problem.y, 1e-4, np.zeros(6000), 0.1)
    assert_allclose(cs.solve("lmmse", problem).x, exact, atol=1e-10)
