import json
import time

import numpy as np
import pytest
from support import experiment, run, synthetic

import csbench as cs

SHAPE = 24, 20  # cells, trials
BASE = np.random.default_rng(0).lognormal(0, 0.3, SHAPE)


def results(mse=BASE, seed=0, slowdown=1.0, jitter_db=0.0):
    """A run of two algorithms, of which "mine" may have changed, with the noise of real timings."""
    rng = np.random.default_rng(seed)
    table = synthetic(
        {"mine": mse * 10 ** (rng.normal(0, jitter_db, np.shape(mse)) / 10), "other": BASE}
    )
    table["region"], table["gamma_db"] = np.where(table["rate"] < 0.555, 3, 1), 20.0
    table["seconds"] = rng.lognormal(np.log(0.01), 0.2, len(table)) * np.where(
        table["algorithm"] == "mine", slowdown, 1
    )
    table.attrs["machine"] = {"cpu": "one"}
    return table


def found(comparison):
    return {(change.algorithm, change.measure, change.scope) for change in comparison.regressions}


def test_a_loss_of_a_fifth_of_a_db_is_caught_and_a_gain_is_not_a_regression():
    worse = results(BASE * 10**0.02, seed=1, jitter_db=0.3)
    change = cs.compare(results(), worse).regressions[0]
    assert (change.algorithm, change.measure, change.scope) == ("mine", "mse", "all cells")
    assert 0.1 < change.low < 0.2 < change.high < 0.3
    reverse = cs.compare(worse, results())
    assert not reverse.regressions and reverse.changes[0].verdict == "better"


def test_a_loss_in_one_region_or_one_cell_is_caught_there():
    cell = np.arange(24)[:, None]
    worse = results(BASE * np.where(cell < 6, 10**0.025, 1), seed=1, jitter_db=0.2)
    regional = found(cs.compare(results(), worse))
    assert ("mine", "mse", "Region 3") in regional and ("mine", "mse", "all cells") not in regional
    local = found(cs.compare(results(), results(BASE * np.where(cell == 10, 1.1, 1))))
    assert local == {("mine", "mse", "N = 100, rate 0.6, 20 dB")}


def test_chance_alone_rarely_raises_an_alarm():
    old = results(jitter_db=0.5)
    assert (
        sum(
            bool(cs.compare(old, results(seed=seed, jitter_db=0.5)).regressions)
            for seed in range(1, 41)
        )
        <= 2
    )


def test_it_gates_on_the_score_that_the_leaderboard_shows():
    old, new = results(), results(BASE * np.where(np.arange(20) < 4, 8, 1))
    gaps = [cs.leaderboard(run).set_index("algorithm").loc["mine", "gap_db"] for run in (old, new)]
    (change,) = [each for each in cs.compare(old, new).regressions if each.scope == "all cells"]
    assert change.size == pytest.approx(gaps[1] - gaps[0])


@pytest.mark.parametrize("bound", [1e-6, 0.0])
def test_a_randomised_solver_near_its_transition_rarely_raises_an_alarm(bound):
    rng, chances = np.random.default_rng(0), np.array([[0.9], [0.5], [0.15], [0.03], [0.002]])
    good = 1e-6 * rng.lognormal(0, 0.3, (5, 20)) * (bound > 0)

    def rerun(harder=1):
        stalled = rng.random(good.shape) < harder * chances
        mse = np.where(stalled, 0.03 * rng.lognormal(0, 0.5, good.shape), good)
        return synthetic({"mine": mse}, bound=bound, guess=0.1)

    assert sum(bool(cs.compare(rerun(), rerun()).regressions) for _ in range(60)) <= 3
    assert cs.compare(rerun(), rerun(harder=30)).regressions


def test_one_stall_that_moves_a_little_is_no_regression():
    mse = np.where(np.arange(20) == 0, 3e4, BASE[:1])
    old, new = (
        synthetic({"mine": each}, guess=1e5) for each in (mse, mse * (1 + 0.3 * (mse > 99)))
    )
    assert not cs.compare(old, new).regressions


def test_luck_in_one_cell_hides_no_loss_in_another():
    def with_far_cell(near, far):
        table = synthetic({"mine": [near, far]}, guess=1e5)
        return table.assign(rate=np.where(table["rate"] == 0.5, 0.2, 0.9))

    trial, good = np.arange(20), BASE[0]
    old = with_far_cell(np.where(trial < 9, 3e4, good), good)
    for worse in (3e4, 100 * good):
        new = with_far_cell(np.where(trial < 8, 3e4, good), np.where(trial < 2, worse, good))
        assert "collapses" in {change.measure for change in cs.compare(old, new).regressions}
    timed_out = with_far_cell(np.where(trial == 0, np.nan, good), good).replace("error", "timeout")
    assert cs.compare(timed_out, with_far_cell(good, np.where(trial < 2, np.nan, good))).regressions


def test_a_solver_that_fails_by_chance_needs_a_surplus_of_failures():
    def failing_in(trials):
        return results(np.where(np.isin(np.arange(20), trials), np.nan, BASE)[:1])

    assert not cs.compare(failing_in([0, 1]), failing_in([2, 3, 4])).regressions
    assert cs.compare(failing_in([0]), failing_in(range(5, 20))).regressions


def test_a_large_loss_counts_however_few_the_trials():
    for trials in (1, 2):
        old, new = (
            synthetic({"mine": scale * BASE[:1, :trials]})
            for scale in (1, np.array([3, 6][:trials]))
        )
        assert cs.compare(old, new).regressions


def test_rare_failures_and_collapses_are_caught():
    one = np.indices(SHAPE).sum(axis=0) == 0
    for value, measure in ((np.nan, "failures"), (1e4, "collapses")):
        (change,) = cs.compare(results(), results(np.where(one, value, BASE))).regressions
        assert (change.measure, change.size) == (measure, 1)


def test_time_counts_only_on_like_machines():
    slow = results(seed=1, slowdown=2)
    assert ("mine", "time", "all cells") in found(cs.compare(results(), slow))
    assert not cs.compare(results(), slow, time_tolerance=3).regressions
    slow.attrs["machine"] = {"cpu": "another"}
    comparison = cs.compare(results(), slow)
    assert (
        comparison.changes
        and not comparison.regressions
        and "one against another" in str(comparison)
    )
    # Only the rows from a like machine are held to their times.
    slow["machine"] = np.where(slow["trial"] < 10, "one", "another")
    assert ("mine", "time", "all cells") in found(cs.compare(results(), slow))
    slow["seconds"] = slow["seconds"].where(slow["trial"] >= 10, results()["seconds"])
    assert not cs.compare(results(), slow).regressions


def test_missing_results_never_pass():
    old = results()
    for new in (old[:0], old[:-1], old[old["algorithm"] == "other"], old.assign(status="skipped")):
        assert {change.measure for change in cs.compare(old, new).regressions} == {"missing"}
    assert not cs.compare(old[:-1], old).regressions


def test_real_runs_on_the_command_line(cli, tmp_path):
    def solver(shrink, pause):
        def solve(problem):
            time.sleep(pause)
            return shrink * cs.solve("lmmse", problem).x

        return experiment([{"name": solve, "label": "a|b"}], trials=5)

    for name, settings in {"old": (1, 0.02), "same": (1, 0.02), "worse": (0.5, 0.02)}.items():
        run(solver(*settings), tmp_path / name)
    run(experiment("lmmse", seed=1), tmp_path / "reseeded")
    assert cli("compare", "old", "same")[:2] == (0, "No regression. Solves compared: 10.\n")
    status, printed, _ = cli("compare", "old", "worse")
    assert status == 1 and "Regression in a|b" in printed
    assert "| worse | a\\|b | MSE +" in cli("compare", "old", "worse", "--format", "markdown")[1]
    assert (
        json.loads(cli("compare", "old", "worse", "--format", "json")[1])["changes"][0]["measure"]
        == "mse"
    )
    for other, cause in (
        ("reseeded", "the seed is 0 in one and 1"),
        ("old", "itself"),
        ("nowhere", "no results"),
    ):
        status, _, errors = cli("compare", "old", other)
        assert status == 2 and cause in errors


def test_the_one_line_assertion():
    small = experiment("genie", n=500, trials=5)
    cs.assert_within(1.5, "gamp", small, workers=1)
    with pytest.raises(AssertionError, match=r"lmmse is \d+\.\d+ dB from the replica MMSE"):
        cs.assert_within(1.5, "lmmse", small, workers=1)
    noiseless = experiment("genie", n=200, trials=3, gamma_db=np.inf)
    cs.assert_within(1.5, "gamp", noiseless, workers=1)
    with pytest.raises(AssertionError, match="recovers 0% of the signals"):
        cs.assert_within(99, "lmmse", noiseless, workers=1)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        cs.assert_within(99, lambda problem: 1 / 0, small, workers=1)
