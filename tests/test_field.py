"""VAMP, the blind GAMP, other libraries' solvers and real signals."""

import sys
from dataclasses import replace

import naive
import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose
from support import SKEWED, SPARSE, db, draw, error_db, experiment, run

import csbench as cs
from csbench.model.priors.learning import LearnedMixture, fitted_prior
from csbench.model.signals.real import Ecg, Photograph

LASSOS = ["sklearn-lasso", "skglm", "celer", "spgl1"]


@pytest.mark.parametrize("rate", [0.5, 1.5])
def test_with_a_gaussian_prior_vamp_is_the_linear_estimator(rate):
    prior = cs.GaussianMixture([1], [0.5], [2])
    problem, _ = draw(200, rate, 20, prior, matrix="ill-conditioned")
    assert_allclose(cs.solve("vamp", problem).x, cs.solve("lmmse", problem).x, atol=1e-8)


@pytest.mark.parametrize("gamma_db", [20, 60, 150])
def test_on_a_gaussian_matrix_vamp_agrees_with_gamp(gamma_db):
    drawn = [draw(1000, gamma_db=gamma_db, trial=trial) for trial in range(5)]
    found = [[error_db(cs.solve(name, p), x) for p, x in drawn] for name in ("vamp", "gamp")]
    assert np.mean(found[0]) == pytest.approx(np.mean(found[1]), abs=0.1)


def test_an_em_step_matches_the_naive_one():
    rng, mixture = np.random.default_rng(0), SKEWED.marginal
    r, snr = 2 * rng.standard_normal((1, 5000)), rng.uniform(1, 9, (1, 5000))
    learned = LearnedMixture(*map(np.array, (mixture.weights, mixture.means, mixture.variances)))
    learned.denoise_into(r, snr, *(found := np.empty((2, 1, 5000))))
    assert_allclose(found[:, 0], naive.posterior(mixture, r[0], snr[0]), atol=1e-12)
    assert_allclose(learned.table[:3], naive.em_step(mixture, r[0], snr[0]), rtol=1e-10)


@pytest.mark.parametrize(
    ("prior", "rate", "gamma_db"),
    [
        (SPARSE, 0.3, 40),
        (SPARSE, 0.5, 90),
        (cs.BernoulliGaussian(0.02), 0.15, 50),
        (cs.GaussianMixture([0.9, 0.1], [0, 1], [0, 0.1]), 0.3, 40),
    ],
    ids=str,
)
def test_not_knowing_the_statistics_costs_under_half_a_db(prior, rate, gamma_db):
    problem, x = draw(3000, rate, gamma_db, prior)
    blind = cs.solve("em-gamp", cs.Problem(1e3 * problem.A, 1e3 * problem.y))
    assert blind.converged and error_db(blind, x) < error_db(cs.solve("gamp", problem), x) + 0.5
    assert blind.details["noise_var"] == pytest.approx(1e6 * problem.noise_var, rel=0.25)
    assert blind.details["weights"][0] == pytest.approx(np.mean(x == 0), abs=0.01)


@pytest.mark.parametrize("name", ["em-gamp", "vamp", "sklearn-omp", *LASSOS])
def test_nothing_measured_gives_zero(name):
    problem, _ = draw(50)
    for empty in ({"y": 0 * problem.y}, {"A": 0 * problem.A}):
        assert_allclose(cs.solve(name, replace(problem, **empty)).x, 0, atol=1e-12)


@pytest.mark.parametrize("name", LASSOS)
@pytest.mark.parametrize(
    ("rate", "gamma_db", "scale"), [(0.5, 70, 1), (0.3, 30, 1e3), (2, 10, 1e-3)]
)
def test_each_lasso_agrees_with_ours(name, rate, gamma_db, scale):
    problem, x = draw(400, rate, gamma_db)
    problem = cs.Problem(scale * problem.A, scale * problem.y, scale**2 * problem.noise_var, SPARSE)
    theirs = cs.solve(name, problem)
    assert theirs.converged
    assert error_db(theirs, x) == pytest.approx(error_db(cs.solve("lasso", problem), x), abs=0.05)


def test_omp_finds_the_support_at_low_noise():
    problem, x = draw(400, 0.5, 80)
    assert (
        error_db(cs.solve("sklearn-omp", problem), x) < error_db(cs.solve("genie", problem), x) + 3
    )


def test_a_missing_package_says_how_to_install_it_and_is_retried_once_it_is(write, monkeypatch):
    plugin = (
        "import csbench as cs\n@cs.register('own', requires='absent')\ndef own(p): return p.A[0]"
    )
    folder = write("own.py", plugin).parent
    listed = experiment("own.py:own", folder=folder, trials=1)
    assert set(run(listed, folder)["message"]) == {"absent is not installed: pip install absent"}
    write("site/absent-1.0.dist-info/METADATA", "Name: absent\nVersion: 1.0")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    assert set(run(listed, folder)["status"]) == {"ok"}


def test_real_signals_are_orthonormal_transforms_of_the_data():
    samples = pywt.data.ecg() - pywt.data.ecg().mean()
    coefficients = np.concatenate(pywt.wavedec(samples, "db4", mode="periodization"))
    assert_allclose(Ecg().coefficients * samples.std(), coefficients, atol=1e-3)
    squares = np.sort(Photograph(32).coefficients ** 2)
    assert squares.size == 1024 and squares.mean() == pytest.approx(1, abs=1e-5)
    assert squares[-100:].sum() > 0.9 * squares.sum()


def test_the_fit_recovers_a_mixtures_mmse():
    prior = cs.GaussianMixture([0.8, 0.2], [0, 0], [0.01, 4])
    fitted = fitted_prior(prior.sample(20_000, np.random.default_rng(0)))
    assert_allclose(db(fitted.mmse([1, 100])), db(prior.mmse([1, 100])), atol=0.2)


def test_real_signals_get_predictions_and_credit_but_no_bound():
    signals = ["ecg", {"name": "photograph", "size": 16}]
    results = run(experiment("em-gamp", signals=signals, n=None, prior=None))
    assert set(results["n"]) == {256, 1024} and results["mmse"].isna().all()
    report = cs.Report(results)
    assert report.reference == "the genie" and "Lav Varshney" in report.markdown()
    assert "fitted to other data" in report.markdown() and "NOAA" in report.markdown()
    drawn = report.figures["mse-rate"].svg
    assert "BP prediction for a fitted prior" in drawn and "MMSE" not in drawn


def test_without_pywavelets(monkeypatch):
    monkeypatch.setitem(sys.modules, "pywt", None)
    with pytest.raises(cs.InputError, match="pip install PyWavelets"):
        _ = Ecg().coefficients


def test_a_users_own_algorithm_may_take_the_name_of_an_adapter(monkeypatch):
    monkeypatch.setattr("csbench.algorithms.registry._registered", {})
    cs.register("vamp")(lambda problem: np.ones(problem.n))
    assert cs.solve("vamp", draw()[0]).x.all()
    results = run(experiment("vamp"))
    assert (results["mse"] > 0.5).all() and "not the built-in" in cs.Report(results).markdown()
