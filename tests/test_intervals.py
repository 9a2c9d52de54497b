"""Intervals cover near a transition, where rare stalls set the mean, and are narrow elsewhere."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, t
from support import SPARSE, db, experiment, run, synthetic

import csbench as cs


@pytest.fixture(scope="module")
def sweep():
    rates = [0.25, 0.3, 0.35, 0.4, 0.45, 0.9]
    keys = {"n": 200, "trials": 400, "rate": rates, "gamma_db": 60}
    return pd.DataFrame(run(experiment(["gamp", "sklearn-omp"], **keys)))


def in_runs_of_20(results):
    runs = results.groupby(results["trial"] // 20)
    return pd.concat(cs.leaderboard(each, by="rate") for _, each in runs)


def test_they_cover_in_each_cell_across_an_algorithms_own_transition(sweep):
    whole = cs.leaderboard(sweep, by="rate").set_index(["algorithm", "rate"])
    runs = in_runs_of_20(sweep.query("rate < 0.9")).set_index(["algorithm", "rate"])
    gap = whole["gap_db"].reindex(runs.index)
    covered = (runs["gap_low_db"] <= gap) & (gap <= runs["gap_high_db"])
    assert covered.groupby(level=[0, 1]).mean().min() >= 0.9
    # The sweep has cells in which many runs see no stall, though stalls set the mean.
    assert (whole["stalled"].between(0.001, 0.05) & (whole["gap_db"] > 10)).any()


def test_far_from_a_transition_they_are_students(sweep):
    far = sweep.query("rate == 0.9 and trial < 20")
    for row in cs.leaderboard(far).itertuples():
        mse = far.loc[far["algorithm"] == row.algorithm, "mse"]
        margin = t.ppf(0.975, 19) * 10 / np.log(10) * mse.sem() / mse.mean()
        assert row.gap_high_db - row.gap_db == pytest.approx(margin)
        assert row.gap_db - row.gap_low_db == pytest.approx(margin)


def test_theory_alone_shows_that_gamp_is_near_its_threshold():
    results = run(experiment("gamp", n=2000, trials=10, rate=[0.26, 0.4], gamma_db=60))
    near, far = (cs.leaderboard(own).iloc[0] for _, own in results.groupby("rate"))
    assert near["stalls"] == 0 and near["gap_high_db"] > 30 and far["gap_high_db"] < 1.5
    assert "a rare stall could set the mean" in cs.Report(results).headline


def test_the_sparsity_of_given_signals_shows_it_too(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", [SPARSE.sample(300, rng) for _ in range(5)])
    keys = {"n": 300, "trials": 5, "rate": 0.45, "gamma_db": 60, "signals": tmp_path / "x.npy"}
    row = cs.leaderboard(run(experiment("gamp", **keys))).iloc[0]
    assert row["stalls"] == 0 and row["gap_high_db"] > 30


def test_stalls_at_a_lower_rate_show_it_where_there_is_no_theory():
    mse = np.ones((2, 20))
    mse[0, :4] = 1e4
    found = cs.leaderboard(synthetic({"a": mse}, guess=1e5), by="rate")
    assert found["stalls"].tolist() == [4, 0] and found["gap_high_db"].min() > 30
    assert cs.leaderboard(synthetic({"a": mse[1:]}, guess=1e5))["gap_high_db"].item() == 0


@pytest.mark.parametrize("stalls", [1, 5, 19])
def test_for_two_values_they_are_the_binomial_interval_and_stay_under_guessing(stalls):
    mse = np.where(np.arange(20) < stalls, 1e5, 1.0)[None]
    (row,) = cs.leaderboard(synthetic({"a": mse}, guess=1e5)).itertuples()
    shares = beta.ppf([0.025, 0.975], [stalls, stalls + 1], [21 - stalls, 20 - stalls])
    assert (row.stalled_low, row.stalled_high) == pytest.approx(shares)
    assert (row.gap_low_db, row.gap_high_db) == pytest.approx(db(1e5 * shares), abs=1)
    assert row.gap_high_db <= 50
