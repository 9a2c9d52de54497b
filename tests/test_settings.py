"""Experiments that list several matrices or channels."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import SMALL_TOML, SPARSE, experiment, run, stored_rows

import csbench as cs

SWEEP = {"name": "ill-conditioned", "condition": [1, 30, 1000]}


def test_a_setting_has_the_instances_that_it_has_alone_and_adding_one_reuses_the_rest(tmp_path):
    alone = run(experiment("lmmse", matrix="dct"), tmp_path)
    both = run(experiment("lmmse", matrix=["rademacher", "dct"]), tmp_path)
    assert stored_rows(tmp_path) == len(both) == 8
    assert both["setting"].unique().tolist() == ["rademacher", "dct"]
    own = both[both["matrix"] == "dct"].reset_index(drop=True)
    assert_frame_equal(own.drop(columns="setting"), alone.drop(columns="setting"))
    assert not cs.compare(alone, both).regressions
    (missing,) = cs.compare(both, alone).regressions
    assert missing.measure == "missing" and "rademacher" in missing.scope


def test_each_setting_has_its_own_bound_and_leaderboard():
    results = run(experiment(["vamp", "lmmse"], matrix=SWEEP, rate=0.5))
    bounds = [cs.replica(SPARSE, 0.5, 1e-3, SWEEP | {"condition": k}).mmse for k in (1, 30, 1000)]
    assert results["mmse"].unique().tolist() == pytest.approx(bounds)
    assert len(cs.leaderboard(results, by="matrix")) == 6
    report = cs.Report(results, setting="condition=30")
    assert list(report.parts["setting"]) == ["condition=1", "condition=30", "condition=1000"]
    assert "conjectured" in " ".join(report.notes)
    assert ">1000<" in report.figures["mse-setting"].svg
    assert "mse-rate" not in report.figures  # it would be one point of that figure

    worse = results.assign(
        mse=results["mse"] * np.where(results["setting"] == "condition=30", 2, 1)
    )
    assert "condition=30" in [change.scope for change in cs.compare(results, worse).regressions]


def test_a_figure_along_the_rate_shows_the_setting_that_is_asked_for():
    results = run(experiment("lmmse", matrix=SWEEP, rate=[0.4, 0.5]))
    report = cs.Report(results, setting="condition=30")
    assert "condition=30, gamma" in report.figures["mse-rate"].svg


def test_one_algorithm_leads_nobody_and_a_mean_that_stalls_set_says_so():
    keys = {"matrix": ["gaussian", "dct"], "rate": 0.9, "trials": 5, "gamma_db": 50}
    results = run(experiment("lmmse", **keys))
    stalls = (results["setting"] == "dct") & (results["trial"] == 0)
    headline = cs.Report(results.assign(mse=results["mmse"] * np.where(stalls, 4996, 1))).headline
    assert headline.startswith("lmmse is within 0.1 dB of the replica MMSE with gaussian. With dct")
    assert "is 30.0 dB" in headline and "stalls in 20% of solves (1% to 72%)" in headline
    assert "in the rest its gap is 0.0 dB" in headline and "first" not in headline


def test_a_failure_can_be_repeated_in_its_setting(cli, write):
    write(
        "picky.py",
        "def picky(problem):\n    return None if problem.bins is not None else problem.A[0]",
    )
    write("e.toml", SMALL_TOML + 'channel = ["gaussian", "sign"]\nalgorithms = ["picky.py:picky"]')
    assert cli("run", "e.toml", "--no-report", "--workers", 1)[0] == 1
    assert "--setting=sign" in cli("failures", "runs/e")[1]
    assert [cli("debug", "e.toml", "picky", "--setting", s)[0] for s in ("gaussian", "sign")] == [
        0,
        1,
    ]


def test_operators_and_bins_are_exported(tmp_path):
    listed = experiment("gamp", matrix="dct", channel="sign", trials=1, rate=0.5)
    (path,) = cs.export(listed, tmp_path)
    found, problem = np.load(path), listed.instance().problem
    assert np.allclose(np.load(tmp_path / str(found["matrix_file"]))["A"], problem.A @ np.eye(100))
    assert (found["bins"] == problem.bins).all()
    with pytest.raises(cs.InputError, match="no entries"):
        cs.export(experiment("gamp", matrix="gaussian-lazy"), tmp_path)


def test_the_bound_command_takes_a_matrix_and_a_channel(cli):
    point = "bound", "--sparsity", 0.1, "--rate", 0.5, "--gamma-db", 50
    status, out, _ = cli(*point, "--matrix", 'name = "ill-conditioned", condition = 100')
    assert status == 0 and "-51.87 dB" in out and "conjectured" in out and "LASSO" not in out
    assert "-14.89 dB" in cli(*point, "--channel", "sign", "--target-db", -20)[1]
    status, _, error = cli(*point, "--channel", "sign", "--matrix", "dct")
    assert status == 2 and "No theory" in error


def test_results_survive_a_trip_through_csv(tmp_path):
    (results := run(experiment("lmmse"))).to_csv(tmp_path / "results.csv")
    again = cs.Report(pd.read_csv(tmp_path / "results.csv"))
    assert again.figures and again.headline == cs.Report(results).headline


def test_a_run_merges_with_one_of_more_settings(tmp_path):
    first = run(experiment("genie"), tmp_path / "first")
    more = run(experiment("lmmse", matrix=["gaussian", "dct"], rate=0.3), tmp_path / "more")
    assert len(cs.load(tmp_path / "first", tmp_path / "more")) == len(first) + len(more)
