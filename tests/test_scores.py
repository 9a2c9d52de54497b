"""The rules of scoring, on synthetic rows."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import binomtest
from support import BINARY, db, experiment, run, synthetic

import csbench as cs

SCATTER = np.random.default_rng(0).lognormal(0, 0.2, (3, 20))


def board(results):
    return cs.leaderboard(results).set_index("algorithm")


def test_the_gap_is_of_the_mean_mse_and_averaged_over_cells():
    found = board(synthetic({"a": [[1, 1, 28], [0.5, 0.5, 0.5]]})).loc["a"]
    assert found["gap_db"] == pytest.approx((db(10) + db(0.5)) / 2)
    assert found["median_gap_db"] == pytest.approx(db(0.5) / 2)
    assert found["within_3db"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("trials", [5, 20])
def test_intervals_cover_about_95_percent(trials):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        shared = rng.lognormal(-0.045, 0.3, trials)  # a hard trial is hard in every cell
        found = cs.leaderboard(
            synthetic({name: shared * rng.gamma(20, 0.05, (3, trials)) for name in "ab"})
        )
        covered.append(((found["gap_low_db"] < 0) & (found["gap_high_db"] > 0)).mean())
    assert 0.9 <= np.mean(covered) <= 0.99


def test_ranks_are_paired_and_ties_are_shared():
    jitter = np.random.default_rng(1).normal(1, 0.001, SCATTER.shape)
    mse = {
        "a": SCATTER,
        "copy": SCATTER,
        "alike": SCATTER * jitter,
        "worse": 1.01 * SCATTER,
        "by a hair": 1.001 * SCATTER,
        "genie": SCATTER / 2,
    }
    found = board(synthetic(mse))
    first = dict.fromkeys(["a", "copy", "alike", "by a hair"], 1)
    assert found["rank"].to_dict() == first | {"worse": 5, "genie": None}
    assert found.loc["worse", "gap_low_db"] < found.loc["a", "gap_high_db"]


@pytest.mark.parametrize("status", ["error", "timeout", "crash", "invalid", "skipped"])
def test_giving_up_on_hard_trials_never_helps(status):
    hard = SCATTER * np.where(np.arange(20) < 5, 30, 1)
    results = synthetic({"honest": hard, "quitter": np.where(hard > 10, np.nan, hard)})
    found = board(results.replace({"status": {"error": status}}))
    guessed = board(synthetic({"guesser": np.where(hard > 10, 100, hard)}))
    assert (
        found.loc["quitter", "gap_db"]
        == guessed.loc["guesser", "gap_db"]
        > found.loc["honest", "gap_db"]
    )
    assert found.loc["quitter", ["failures", "skipped"]].sum() == 15


@pytest.mark.parametrize("trials", [3, 10])
def test_one_crash_does_not_buy_a_tie(trials):
    worse = np.where(np.arange(trials) == 0, np.nan, 2 * SCATTER[:1, :trials])
    found = board(synthetic({"a": SCATTER[:1, :trials], "b": worse}, guess=1e4))
    assert found["rank"].to_dict() == {"a": 1, "b": 2}


@pytest.mark.parametrize("status", ["error", "timeout"])
def test_failing_on_slow_problems_gains_no_time(status):
    results = synthetic(
        {"honest": SCATTER, "quitter": np.where(np.arange(20) < 15, SCATTER, np.nan)}
    )
    failed = results["mse"].isna()
    results = results.assign(status=results["status"].mask(failed, status))
    seconds = (1.0 + results["trial"]).mask(failed, 0.1)
    assert board(results.assign(seconds=seconds))["seconds"].tolist() == [10.5, 10.5]


def test_a_genie_that_failed_is_no_reference():
    genie = np.where(np.arange(20) == 0, np.nan, SCATTER)
    assert set(board(synthetic({"a": SCATTER, "genie": genie}, bound=np.nan))["reference"]) == {
        "guess"
    }


def test_an_oracles_extra_cells_cost_no_rank():
    assert board(synthetic({"a": SCATTER[:2], "genie": SCATTER})).loc["a", "rank"] == 1


def test_skipping_a_cell_forfeits_the_rank():
    results = synthetic({"a": SCATTER, "partial": SCATTER / 2})
    results.loc[(results["algorithm"] == "partial") & (results["rate"] == 0.5), "status"] = (
        "skipped"
    )
    assert board(results)["rank"].to_dict() == {"a": 1, "partial": None}


def test_an_unfinished_run_is_compared_on_the_trials_that_all_have_done():
    found = board(synthetic({"ahead": SCATTER, "behind": SCATTER[:, :7]}))
    assert found["gap_db"].nunique() == 1 and set(found["solves"]) == {21}


def test_times_are_taken_on_the_solves_that_all_did_singly():
    results = synthetic({"batched": SCATTER, "single": SCATTER})
    results["seconds"] = np.where(results["rate"] == 0.5, 1.0, 9.0)
    results.loc[(results["algorithm"] == "batched") & (results["rate"] > 0.5), "seconds"] = np.nan
    assert board(results)["seconds"].tolist() == [1, 1]


def test_one_trial_has_no_interval_and_no_winner():
    found = board(synthetic({"a": [[1]], "b": [[2]]}))
    assert found["rank"].tolist() == [1, 1] and found["gap_low_db"].isna().all()


def test_cells_whose_bound_is_zero_are_scored_by_the_share_recovered():
    exact = np.arange(20) < np.array([[20], [11], [0]])
    mse = dict(zip(["always", "often", "never"], np.where(exact, 1e-30, 50)[:, None], strict=True))
    found = board(synthetic(mse, bound=0.0))
    assert found["gap_db"].isna().all() and found["recovered"].tolist() == [1, 0.55, 0]
    assert found["rank"].tolist() == [1, 2, 3]
    interval = binomtest(11, 20).proportion_ci()
    assert found.loc["often", ["recovered_low", "recovered_high"]].tolist() == pytest.approx(
        interval
    )

    mixed = synthetic({"a": [SCATTER[0], mse["often"][0]]})
    found = board(mixed.assign(mmse=np.where(mixed["rate"] == 0.5, 1.0, 0.0))).loc["a"]
    assert (found["gap_db"], found["recovered"]) == pytest.approx((db(SCATTER[0].mean()), 0.55))


def test_a_discrete_signal_at_low_noise_is_all_or_nothing():
    found = board(run(experiment("gamp", prior=BINARY, rate=0.9, gamma_db=20))).loc["gamp"]
    assert np.isnan(found["gap_db"]) and found["recovered"] == 1


def test_without_a_bound_the_reference_is_a_sound_genie_or_guessing():
    with_genie = synthetic({"a": 2 * SCATTER, "genie": SCATTER}, bound=np.nan)
    found = board(with_genie).loc["a"]
    assert (found["reference"], found["gap_db"]) == ("genie", pytest.approx(db(2)))
    assert board(with_genie.assign(genie_is_sound=False)).loc["a", "reference"] == "guess"
    assert board(synthetic({"a": SCATTER}, bound=np.nan)).loc["a", "reference"] == "guess"


def test_a_part_keeps_the_reference_of_the_whole():
    parts = cs.leaderboard(
        synthetic({"a": 2 * SCATTER, "genie": SCATTER}, bound=np.nan), "algorithm"
    )
    assert set(parts["reference"]) == {"genie"} and parts["gap_db"][0] == pytest.approx(db(2))


def test_a_quantiser_without_noise_is_not_all_or_nothing():
    results = synthetic({"a": SCATTER, "b": 9 * SCATTER}, bound=np.nan).assign(noise_var=0.0)
    assert board(results)["gap_db"].isna().all()
    assert board(results.assign(channel="sign"))["rank"].tolist() == [1, 2]


def test_no_solve_scores_worse_than_guessing_and_no_failure_is_a_measurement():
    some = np.where(np.arange(20) < 5, np.nan, SCATTER)
    report = cs.Report(synthetic({"wild": 1e9 * SCATTER, "dead": np.nan * SCATTER, "some": some}))
    found = report.leaderboard.set_index("algorithm")
    assert found.loc[["wild", "dead"], "gap_high_db"].tolist() == pytest.approx([20, 20])
    assert found["rank"].to_dict() == {"some": 1, "wild": 2, "dead": None}
    measured = report.cells.groupby("algorithm")["mse_db"].max()
    assert measured["wild"] > 89 and measured["some"] < 1 and np.isnan(measured["dead"])
    drawn = report.figures["mse-rate"].spec["data"]["values"]
    assert {mark["algorithm"] for mark in drawn} == {"wild", "some"}


def test_ten_equal_algorithms_share_first_place():
    rng = np.random.default_rng(0)

    def ranks(chance):
        stalled = rng.random((10, 1, 20)) < chance
        mse = np.where(stalled, 3e4, SCATTER[:1] * rng.lognormal(0, 0.1, stalled.shape))
        return board(synthetic(dict(enumerate(mse)), guess=1e5))["rank"]

    for chance in (0, 0.3):
        assert sum(ranks(chance).max() > 1 for _ in range(40)) <= 4


@pytest.mark.parametrize("erratic", [[0.9, 0.8, 1.1, 9], [0.9, 0.8, 900, 2000]])
def test_noise_never_buys_a_better_rank(erratic):
    base = SCATTER[:1, :4]
    mse = {"best": base, "steady": 1.2 * base, "erratic": erratic * base}
    assert board(synthetic(mse, guess=1e4))["rank"].is_monotonic_increasing
    assert board(synthetic(mse, guess=1e4))["rank"]["erratic"] > 1


def test_an_algorithm_far_behind_shares_no_lead_by_being_erratic():
    mse = {"best": SCATTER[:1, :4], "erratic": [[0.9, 0.8, 900, 2000]]}
    assert board(synthetic(mse, guess=1e4))["rank"].tolist() == [1, 2]


def test_a_dash_stands_where_an_average_would_be_over_other_cells():
    found = board(synthetic({"whole": SCATTER, "partial": SCATTER[:2] / 2}))
    assert found.loc["partial", ["gap_db", "median_gap_db", "within_3db", "seconds"]].isna().all()


def test_times_go_by_what_was_counted_and_not_by_a_matrixs_name():
    named = synthetic({"a": SCATTER}).assign(matrix="gaussian-lazy-mine.npy")
    assert board(named).loc["a", "seconds"] == 1
    assert np.isnan(board(named.assign(products=7)).loc["a", "seconds"])


def test_the_order_of_rows_does_not_matter():
    results = synthetic({"a": SCATTER, "b": 2 * SCATTER[::-1]})
    assert_frame_equal(board(results), board(results.sample(frac=1, random_state=0)))
    assert len(cs.leaderboard(results, by="rate")) == 6


def test_results_that_cannot_be_scored():
    results = synthetic({"a": SCATTER})
    for bad, cause in (
        (results[:0], "no results"),
        (results.drop(columns="mmse"), "mmse"),
        (pd.concat([results, results]), "two rows"),
        (results.assign(instances=results["trial"] % 2), "different instances"),
    ):
        with pytest.raises(cs.InputError, match=cause):
            cs.leaderboard(bad)
