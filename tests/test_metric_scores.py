"""Leaderboards and comparisons by any metric."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support import db, synthetic

import csbench as cs

HIGHER = {"higher_is_better": True, "worst": None}
SHARE = {"higher_is_better": False, "worst": 1}


def measured(values, name="psnr", declared=HIGHER, guess=None, failed=()):
    """Results with a metric's values by cell and trial. `failed` lists rows with no estimate."""
    results = synthetic({label: np.ones(np.shape(own)) for label, own in values.items()})
    results[name] = np.concatenate([np.ravel(own) for own in values.values()])
    if guess is not None:
        results[f"guess_{name}"] = guess
    results.loc[list(failed), ["status", "mse"]] = "error", np.nan
    results.attrs["metrics"] = {name: declared} if declared else {}
    return results


def board(results, metric="psnr", **options):
    return cs.leaderboard(results, metric=metric, **options).set_index("algorithm")


def test_ranks_follow_the_metric_in_its_direction():
    base = np.random.default_rng(0).normal(30, 1, (3, 10))
    results = measured({"low": base, "genie": base + 9, "high": base + 2})
    found = board(results)
    assert list(found.index) == ["high", "low", "genie"]
    assert found["rank"].tolist() == [1, 2, pd.NA]
    assert found.loc["low", "psnr"] == pytest.approx(base.mean())
    assert board(results, higher_is_better=False).index[0] == "low"
    by_rate = board(results, by="rate")
    assert by_rate.loc["low", "psnr"].tolist() == pytest.approx(base.mean(axis=1))
    results.attrs = {}  # as after a trip through CSV
    assert board(results).index[0] == "high"
    with pytest.raises(cs.InputError, match="Did you mean 'psnr'"):
        board(results, "pnsr")


def test_an_algorithm_that_left_cells_out_has_no_score():
    found = board(measured({"whole": np.ones((2, 4)), "part": np.full((1, 4), 9.0)}))
    assert found.loc["whole", "rank"] == 1 and found.loc["part", ["rank", "psnr"]].isna().all()


@pytest.mark.parametrize("successes", [0, 3, 12])
def test_a_share_of_one_cell_has_the_binomial_interval(successes):
    results = measured({"a": [np.arange(12) < successes]}, "success", declared=None)
    found = board(results, "success").iloc[0]
    expected = binomtest(successes, 12).proportion_ci()
    assert [found["success_low"], found["success_high"]] == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("declared", "draw", "mean"),
    [
        (HIGHER, lambda rng, shape: rng.normal(3, 2, shape), 3),
        (HIGHER, lambda rng, shape: rng.normal(3, 2, (shape[0], 1, shape[2])) * np.ones(shape), 3),
        (SHARE, lambda rng, shape: rng.beta(2, 8, shape), 0.2),
        (SHARE, lambda rng, shape: 0.8 * (rng.random(shape) < 0.02), 0.016),
    ],
)
def test_intervals_cover(declared, draw, mean):
    values = draw(np.random.default_rng(1), (600, 3, 10))
    found = board(measured({f"a{k}": own for k, own in enumerate(values)}, "f", declared), "f")
    assert ((found["f_low"] <= mean) & (mean <= found["f_high"])).mean() > 0.935
    assert (found["f_low"] < found["f_high"]).all()
    if declared is SHARE:
        assert found["f_low"].min() >= 0 and found["f_high"].max() <= 1


def test_many_steady_cells_narrow_an_interval():
    found = board(measured({"a": np.random.default_rng(0).normal(size=(100, 10))})).loc["a"]
    assert found["psnr_high"] - found["psnr_low"] < 6 / np.sqrt(1000)


@pytest.mark.parametrize("is_binary", [False, True])
def test_equal_algorithms_share_first_place(is_binary):
    rng, shared = np.random.default_rng(2), []
    for _ in range(150):
        values = rng.normal(size=(5, 2, 12))
        values = values > 0 if is_binary else values
        results = measured(dict(zip("abcde", values, strict=True)), "f")
        shared.append((board(results, "f")["rank"] == 1).all())
    assert 0.92 <= np.mean(shared) <= (1 if is_binary else 0.995)


@pytest.mark.parametrize(
    ("declared", "guess", "scored"),
    [(SHARE, 0.7, 1), (None, 0.7, 0.7), (None, 0.1, 0.4), (None, None, np.inf)],
)
@pytest.mark.parametrize("has_estimate", [False, True])
def test_a_solve_with_no_value_scores_the_worst_that_is_known(
    declared, guess, scored, has_estimate
):
    last, failed = (np.nan, []) if has_estimate else (0.0, [2])
    results = measured({"a": [[0.2, 0.4, last]]}, "f", declared, guess, failed)
    assert board(results, "f").loc["a", "f"] == pytest.approx((0.6 + scored) / 3)


def test_an_infinite_value_is_not_averaged_away():
    steady = np.random.default_rng(0).normal(5, 1, (1, 8))
    wild = np.where(np.arange(8) == 0, np.inf, steady - 3)
    found = board(measured({"wild": wild, "steady": steady}, "f", None), "f")
    assert found["rank"].to_dict() == {"steady": 1, "wild": 2} and found.loc["wild", "f"] == np.inf


def test_nmse_is_in_db_of_the_mean_and_no_worse_than_guessing():
    results = synthetic({"a": [[1, 1e6, np.nan, 3], [2, 2, 2, 2]]})
    results["nmse"] = results["mse"] / 100
    found = board(results, "nmse").loc["a"]
    assert found["nmse"] == pytest.approx((db(2.04 / 4) + db(0.02)) / 2)
    assert found["nmse_low"] < found["nmse"] < found["nmse_high"] <= 1e-9


def test_the_share_recovered_follows_success():
    results = synthetic({"a": [[1e-9, 0.1, 0.1, 50]]}, bound=0.0)
    assert cs.leaderboard(results)["recovered"][0] == 0.25
    assert cs.leaderboard(results.assign(success=results["mse"] < 1))["recovered"][0] == 0.75


def test_a_metric_may_have_the_name_of_a_score():
    found = board(measured({"a": [[3.0, 5.0]]}, "rank"), "rank").loc["a"]
    assert (found["rank"], found["metric_rank"]) == (1, 4)


BASE = np.random.default_rng(3).normal(30, 3, (4, 12))


def test_compare_gates_on_extra_metrics():
    old, new = measured({"a": BASE}), measured({"a": BASE - 0.5})
    change = cs.compare(old, new).regressions[0]
    assert (change.measure, change.scope) == ("psnr", "all cells")
    assert change.size == pytest.approx(-0.5) and "psnr -0.5" in str(cs.compare(old, new))
    assert {each.verdict for each in cs.compare(new, old).changes} == {"better"}
    assert not cs.compare(old, new, metric="psnr", tolerance=1).regressions
    assert not cs.compare(old, new, metric="mse").regressions
    with pytest.raises(cs.InputError, match="Name it with metric"):
        cs.compare(old, new, tolerance=1)


def test_a_named_metric_takes_the_place_of_the_mse():
    old, new = measured({"a": BASE}), measured({"a": BASE}).assign(mse=20.0)
    assert cs.compare(old, new).regressions
    assert not cs.compare(old, new, metric="psnr").regressions
    old, new = (run.assign(nmse=run["mse"] / 100) for run in (old, new))
    assert cs.compare(old, new, metric="nmse").regressions[0].size == pytest.approx(db(20))


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_metric_that_is_lost_is_a_regression(value):
    new = measured({"a": np.full_like(BASE, value)}, guess=10.0)
    assert cs.compare(measured({"a": BASE}, guess=10.0), new).regressions


def test_false_alarms_stay_rare_with_extra_metrics():
    rng = np.random.default_rng(4)

    def noisy():
        results = measured({"a": BASE[:, :5] + rng.normal(0, 1, (4, 5))})
        results["mse"] = rng.lognormal(0, 0.2, len(results))
        results["missed"] = (rng.random(len(results)) < 0.5).astype(float)
        results["count"] = rng.poisson(1, len(results))
        results.attrs["metrics"] |= {"missed": SHARE, "count": HIGHER}
        return results

    assert sum(bool(cs.compare(noisy(), noisy()).regressions) for _ in range(80)) <= 4


def test_compare_refuses_other_draws_of_users_parts():
    old = measured({"a": BASE}).assign(y_power=2.0)
    assert not cs.compare(old, old.assign(y_power=2 + 1e-7)).changes
    with pytest.raises(cs.InputError, match="your own parts drew different instances"):
        cs.compare(old, old.assign(y_power=2.001))

    def with_code(digest):
        results = old.assign(instances=digest)
        setting = {"instances": digest, "model": {}, "names": {"matrix": "blur"}}
        results.attrs["settings"] = {"": setting | {"users_code": {"matrix": digest}}}
        return results

    with pytest.raises(cs.InputError, match="the code of your own matrix blur differs"):
        cs.compare(with_code("one"), with_code("two"))
