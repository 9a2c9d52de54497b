"""The spatially coupled matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SPARSE, db, draw, error_db, experiment, median_db, run

import csbench as cs
from csbench.model.matrices.coupling import Coupling

GIVEN = {"blocks": 5, "seed_rate": 0.4, "forward": 0.3, "backward": 1, "tail": 0.5}


def test_it_is_a_band_of_unit_rows_with_the_asked_variances():
    problem, _ = draw(1003, 0.3, matrix={"name": "coupled", **GIVEN})
    entries = problem.A @ np.eye(1003)
    assert entries.shape == (301, 1003)
    assert_allclose((problem.A.T @ np.eye(301)).T, entries, atol=1e-15)
    rows = np.cumsum([80, 49, 49, 49, 49])
    shares = [
        [np.square(block).sum() / len(block) for block in np.array_split(strip, 5, axis=1)]
        for strip in np.split(entries, rows)
    ]
    assert_allclose(shares[0], np.array([1, 0.3, 0, 0, 0]) / 1.3, atol=0.03)
    assert_allclose(shares[2], np.array([0, 1, 1, 0.3, 0]) / 2.3, atol=0.03)
    assert_allclose(np.sum(shares, axis=1), 1, atol=0.05)
    stored = np.concatenate([strip.entries.ravel() for strip in problem.A.strips])
    assert np.count_nonzero(stored) == np.count_nonzero(entries) > 0.9999 * stored.size


@pytest.mark.parametrize(("rate", "noise_var"), [(0.19, 1e-6), (0.12, 1e-6), (0.4, 1e-2)])
def test_state_evolution_matches_a_literal_one(rate, noise_var):
    coupling = Coupling(rate, 10, 0.35, 0.3, 1, 0.5)
    W, mse = coupling.shares, np.full(10, 0.1)
    for _ in range(1000):
        mse = SPARSE.mmse(coupling.strip_rates / (noise_var + W @ mse) @ W)
    assert db(coupling.evolved(SPARSE, noise_var)[0]) == pytest.approx(db(mse.mean()), abs=0.02)


def test_state_evolution_gives_the_reference_value():
    found = cs.coupled_prediction(
        SPARSE, 0.19, 1e-6, 10_000, **GIVEN | {"blocks": 10, "seed_rate": 0.35}
    )
    assert db(found.mse) == pytest.approx(-58.3, abs=0.06)


def test_gamp_follows_a_literal_one_with_a_variance_for_each_strip():
    problem, _ = draw(1000, 0.4, 20, matrix={"name": "coupled", **GIVEN})
    A, x, variance, s = problem.A @ np.eye(1000), np.zeros(1000), np.full(1000, 0.1), 0
    squares = A**2
    for strip in problem.A.strips:
        squares[strip.rows] = squares[strip.rows].mean(axis=0)
    for _ in range(200):
        V = squares @ variance
        s = (problem.y - A @ x + V * s) / (V + problem.noise_var)
        snr = 1 / (V + problem.noise_var) @ squares
        x, variance = SPARSE.denoise(x + s @ A / snr, snr)
    assert_allclose(cs.solve("gamp", problem, tol=1e-8).x, x, atol=5e-3)


def test_with_default_settings_it_closes_region_3():
    bound = cs.replica(SPARSE, 0.19, 1e-6)
    assert median_db("gamp", 7, 10_000, 0.19, 60, matrix="coupled") < db(bound.mmse) + 1.5
    assert db(bound.bp_mse / bound.mmse) > 44


def test_a_longer_signal_gets_a_longer_chain_and_a_smaller_loss():
    short, long = (cs.coupled_prediction(SPARSE, 0.18, 1e-6, n) for n in (10_000, 100_000))
    assert long.blocks > short.blocks and long.mse < short.mse
    assert db(long.mse / cs.replica(SPARSE, 0.18, 1e-6).mmse) < 1


def test_the_lasso_on_the_band_is_the_lasso_on_its_entries():
    problem, x = draw(600, 0.5, 30, matrix="coupled")
    dense = cs.Problem(problem.A @ np.eye(600), problem.y)
    found = (cs.solve("lasso", each, penalty=0.02, tol=1e-9) for each in (problem, dense))
    assert error_db(next(found), x) == pytest.approx(error_db(next(found), x), abs=0.001)


def test_a_matrix_too_small_to_couple_is_refused():
    with pytest.raises(cs.InputError, match="too small to couple"):
        experiment("gamp", matrix={"name": "coupled", "blocks": 80})


def test_the_report_puts_both_matrices_against_one_bound():
    results = run(experiment("gamp", n=400, matrix=["gaussian", "coupled"]))
    assert (results.groupby("rate")["mmse"].nunique() == 1).all()
    report = cs.Report(results)
    assert "comes from the design of the matrix" in report.markdown()
    assert "predicted MSE" in report.markdown()
    drawn = report.figures["mse-rate"].svg
    assert "gamp, coupled" in drawn and "gamp, gaussian" in drawn
