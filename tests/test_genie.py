"""The genie as a reference: what it is told, and where it is not sound."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from support import BINARY, DATA, SKEWED, SPARSE, db, error_db, experiment, run

import csbench as cs

RNG = np.random.default_rng(0)
DENSE = RNG.standard_normal((8, 100))
THIN = DENSE * (np.arange(100) < 10)
COMPRESSIBLE = DENSE / np.arange(1, 101) ** 1.5
A = RNG.standard_normal((60, 100))
NOISE = RNG.standard_normal((8, 60))


@pytest.fixture
def given(tmp_path):
    def given(x, algorithms=(), **changes):
        np.save(tmp_path / "x.npy", x)
        keys = {"signals": tmp_path / "x.npy", "trials": None, "gamma_db": None, "snr_db": 20}
        return experiment(list(algorithms), **(keys | {"rate": 0.5} | changes))

    return given


@pytest.fixture
def measured(tmp_path):
    def measured(y, **keys):
        np.savez(tmp_path / "data.npz", A=A, x=THIN, y=y)
        return cs.Experiment(instances=tmp_path / "data.npz", algorithms=[], **keys)

    return measured


def mean_db(algorithm, built):
    instances = map(built.instance, range(8))
    return db(np.mean([(cs.solve(algorithm, i.problem).x - i.x) ** 2 for i in instances]) + 1e-300)


def is_sound(built):
    return not any(
        cell.why_no_genie
        for cell in replace(built, algorithms="genie").prepared().plan.settings[0].record.by_cell
    )


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("x", [THIN, COMPRESSIBLE, DENSE * (np.arange(100) < 50), DENSE])
def test_it_beats_guessing_and_a_learner_at_any_scale_and_support_size(given, x, scale):
    built = given(scale * x, prior=None)
    guessing = db(np.mean((scale * x) ** 2))
    assert is_sound(built)
    assert mean_db("genie", built) < min(guessing, mean_db("em-gamp", built)) - 1


@pytest.mark.parametrize("prior", [None, SPARSE, SKEWED], ids=str)
def test_it_is_the_linear_estimator_for_the_magnitudes_whatever_the_prior(given, prior):
    instance = given(1000 * COMPRESSIBLE, prior=prior).instance()
    p, variances = instance.problem, instance.x**2
    covariance = (p.A * variances) @ p.A.T + p.noise_var * np.eye(p.m)
    expected = variances * (p.A.T @ np.linalg.solve(covariance, p.y))
    assert_allclose(cs.solve("genie", p).x, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("snr_db", [20, np.inf])
def test_an_operator_gives_what_its_entries_give(given, snr_db, scale):
    instance = given(scale * COMPRESSIBLE, snr_db=snr_db).instance()
    stored = instance.problem
    found = cs.solve("genie", replace(stored, A=aslinearoperator(stored.A)))
    expected = error_db(cs.solve("genie", stored), instance.x)
    assert found.converged and error_db(found, instance.x) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("matrix", ["gaussian", "dct", "gaussian-lazy"])
def test_without_noise_it_recovers_a_sparse_signal_of_any_range(given, matrix):
    x = THIN * np.geomspace(1, 1e-40, 100)
    assert mean_db("genie", given(x, snr_db=np.inf, matrix=matrix)) < -180


def test_it_goes_by_the_true_noise_of_given_measurements(measured):
    y = THIN @ A.T + 5 * NOISE
    unstated, wrong = measured(y), measured(y, noise_var=1e6)
    assert unstated.instance().problem.true_noise_var == pytest.approx(25 * np.mean(NOISE[0] ** 2))
    least_squares = 25 * 10 / (60 - 10 - 1) / 100
    assert mean_db("genie", unstated) == mean_db("genie", wrong) < db(least_squares) - 1
    assert is_sound(unstated) and is_sound(measured((THIN @ A.T).astype(np.float32)))


def test_it_is_not_sound_on_outliers_or_a_wrong_gain(measured):
    clean = THIN @ A.T
    assert not is_sound(measured(clean + NOISE * np.where(np.arange(60) % 20, 0.01, 10)))
    assert not is_sound(measured(np.sign(clean)))


@pytest.mark.parametrize("x", [np.sign(THIN), np.sign(DENSE), 5 + DENSE, 0 * DENSE])
def test_it_is_not_sound_where_magnitudes_tell_too_little_or_everything(given, x):
    assert not is_sound(given(x))


def test_where_a_histogram_is_said_to_win_it_does(given):
    built = given(np.sign(DENSE), prior=BINARY, rate=0.8)
    assert mean_db("gamp", built) < mean_db("genie", built) - 10
    assert is_sound(given(np.sign(THIN), snr_db=-5))
    assert is_sound(given(np.repeat(THIN[:1], 8, axis=0)))


def test_point_masses_leave_the_genie_nothing_to_estimate():
    assert not is_sound(experiment([], prior=BINARY))


def test_a_run_keeps_where_it_is_not_sound_and_says_why(tmp_path):
    run(experiment("lmmse", matrix="dct", channel=["gaussian", "sign"]), tmp_path)
    results = cs.load(tmp_path)
    assert results["genie_is_sound"].dtype == bool
    assert results["genie_is_sound"].equals(results["channel"] == "gaussian")
    assert "uses the bins can beat" in " ".join(cs.Report(results).notes)
    assert "can beat" not in " ".join(cs.Report(results.query("channel == 'gaussian'")).notes)


@pytest.mark.parametrize("version", [1, 2])
def test_older_runs_keep_their_genie(version):
    results = cs.load(DATA / f"run-format-{version}")
    assert results["genie_is_sound"].all()
    assert "is told the support" in " ".join(cs.Report(results).notes)


def test_only_oracles_see_the_magnitudes_and_the_report_says_so(given):
    def peeks(problem):
        assert problem.magnitudes is None and problem.true_noise_var is None
        return np.zeros(problem.n)

    built = given(THIN, [peeks], trials=2)
    assert_array_equal(built.instance().problem.support, THIN[0] != 0)
    results = run(built)
    assert set(results["status"]) == {"ok"}
    assert "genie is told each entry's magnitude" in " ".join(cs.Report(results).notes)


@pytest.mark.parametrize("wrong", [{"magnitudes": -np.ones(100)}, {"magnitudes": np.ones(3)}])
def test_bad_magnitudes_are_refused(wrong):
    with pytest.raises(cs.InputError, match="magnitudes"):
        cs.Problem(A, NOISE[0], **wrong)
