"""One grid: any parameter is an axis. With it, `m`, `fixed`, `assume` and the metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, SPARSE, db, draw, experiment, run, stored_rows

import csbench as cs


def test_each_parameter_that_varies_is_a_column_with_its_own_bound():
    prior = {"name": "bernoulli-gaussian", "sparsity": {"start": 0.1, "stop": 0.2, "step": 0.1}}
    matrix = ["gaussian", {"name": "ill-conditioned", "condition": [10, 100]}]
    what = experiment("lmmse", rate=None, m=[40, 60], trials=1, prior=prior, matrix=matrix)
    results = run(what)
    assert results.attrs["axes"] == ["sparsity", "condition"] and len(results) == 12
    assert results["condition"].isna().sum() == 4 and set(results["rate"]) == {0.4, 0.6}
    row = results.query("sparsity == 0.2 and condition == 100 and m == 60").squeeze()
    ill = {"name": "ill-conditioned", "condition": 100}
    assert row["mmse"] == cs.replica(cs.BernoulliGaussian(0.2), 0.6, 1e-3, ill).mmse
    picked = {"sparsity": 0.2, "condition": 100, "m": 60}
    assert np.mean((what.solve("lmmse", **picked).x - what.instance(**picked).x) ** 2) == row["mse"]


def test_a_parameter_that_is_a_list_is_swept_only_by_a_list_of_lists():
    table = {"name": "gaussian-mixture", "means": [0, 0], "variances": [0, 1]}
    ways = [0.9, 0.1], [[0.9, 0.1], [0.8, 0.2]]
    counts = [len(experiment([], prior=table | {"weights": each}).settings) for each in ways]
    assert counts == [1, 2]


def test_a_name_that_is_taken_gets_the_parts_kind():
    def signal(n, rng, *, rate, size):
        return size * (rng.random(n) < rate) * rng.standard_normal(n)

    def matrix(m, n, rng, *, size):
        return size * rng.standard_normal((m, n))

    signals = {"name": signal, "rate": [0.1, 0.2], "size": [1, 2]}
    what = experiment("lmmse", trials=1, signals=signals, matrix={"name": matrix, "size": [1, 3]})
    assert run(what).attrs["axes"] == ["signal_rate", "signal_size", "matrix_size"]


def test_a_fixed_matrix_serves_all_trials_and_keeps_its_bound():
    what = experiment("lmmse", matrix={"name": "gaussian", "fixed": [False, True]})
    for fixed in (False, True):
        first, second = (what.instance(trial, fixed=fixed, rate=0.5) for trial in (0, 1))
        assert np.array_equal(first.problem.A, second.problem.A) == fixed
        assert not np.array_equal(first.x, second.x)
    results = run(what).query("fixed")
    assert_allclose(results["mmse"], cs.replica(SPARSE, results["rate"], 1e-3).mmse)
    instance = what.instance(1, fixed=True, rate=0.7)
    error = np.mean((cs.solve("lmmse", instance.problem).x - instance.x) ** 2)
    assert results["mse"].iloc[-1] == pytest.approx(error)


def test_a_cached_factorisation_of_a_fixed_matrix_is_still_timed():
    def caches(problem, seen=set()):  # noqa: B006
        if problem.A.tobytes() not in seen:
            seen.add(problem.A.tobytes())
            __import__("time").sleep(0.1)
        return np.zeros(problem.n)

    what = experiment(caches, rate=0.5, trials=5, matrix={"name": "gaussian", "fixed": True})
    assert run(what)["seconds"].min() >= 0.1


def test_assume_changes_what_is_told_and_not_the_instance():
    def told(problem):
        return cs.Estimate(
            problem.A.T @ problem.y, details={"problem": (problem.prior, problem.noise_var)}
        )

    misled = {"name": told, "label": "misled", "assume": {"Sparsity": 0.3, "noise_scale": 10}}
    other = {"prior": cs.BlockBernoulliGaussian(0.2, 2), "noise_var": [0, 1]}
    what = experiment(
        [told, misled, {"name": "genie", "assume": other}], rate=0.5, signals=np.eye(100)[:2]
    )
    results = run(what)
    assert what.solve("misled").details["problem"] == (cs.BernoulliGaussian(0.3), 0.01)
    errors = results.groupby("algorithm")["mse"].sum()
    assert errors["told"] == errors["misled"]
    assumed = results.groupby("algorithm")["assume"].first()
    assert (assumed["told"], assumed["misled"]) == ("", "sparsity=0.3, noise_scale=10")
    assert set(results.loc[results["is_genie"], "algorithm"]) == {"genie"} and len(assumed) == 5


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"m": 50}, "rate or m"),
        ({"rate": None, "m": 10.5}, "m must be a whole number"),
        ({"matrix": {"name": "gaussian-lazy", "fixed": True}}, "cannot be fixed"),
        ({"matrix": {"name": "gaussian", "fixed": "yes"}}, "true or false"),
        ({"metrics": ["pnsr"]}, "Did you mean 'psnr'"),
        ({"success_db": 40}, "from -300 to 0"),
        ({"algorithms": {"name": "gamp", "assume": {"sparcity": 1}}}, "Did you mean 'sparsity'"),
        ({"algorithms": {"name": "gamp", "assume": {"sparsity": 2}}}, "sparsity must be"),
        ({"algorithms": {"name": "gamp", "assume": 3}}, "assume is a table"),
        ({"algorithms": {"name": "em-gamp", "assume": {"noise_scale": 2}}}, "told nothing"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_names_its_cause(keys, cause):
    with pytest.raises(cs.InputError, match=cause):
        run(experiment(**({"algorithms": "gamp"} | keys)))


def test_metrics_are_what_their_definitions_say():
    def fails(problem):
        raise RuntimeError

    prior = cs.GaussianMixture([0.9, 0.1], [0, 1], [0, 1])
    keys = {"rate": 0.6, "prior": prior, "metrics": ["nmse", "support", "psnr"], "success_db": -15}
    what = experiment(["gamp", "lasso", fails], **keys)
    rows, x = run(what).query("trial == 1").set_index("algorithm"), what.instance(1).x
    for name in ("gamp", "lasso"):
        estimate, row = what.solve(name, trial=1), rows.loc[name]
        found = estimate.x != 0 if name == "lasso" else estimate.support > 0.5
        mse = np.mean((estimate.x - x) ** 2)
        assert row["nmse"] == pytest.approx(mse / np.mean(x**2))
        assert row["success"] == (db(row["nmse"]) < -15)
        assert row["psnr"] == pytest.approx(db(np.abs(x).max() ** 2 / mse))
        assert row["missed"] == pytest.approx(np.mean(~found[x != 0]))
        assert row["false_alarms"] == pytest.approx(np.mean(found[x == 0]))
        assert row["exact_support"] == np.array_equal(found, x != 0)
    assert rows.loc["gamp", "false_alarms"] < 0.02 < rows.loc["lasso", "false_alarms"]
    failed = rows.loc["fails"]
    assert not failed["success"] and failed[["nmse", "psnr", "missed"]].isna().all()
    assert failed["guess_psnr"] == pytest.approx(db(np.abs(x).max() ** 2 / failed["guess_mse"]))


def test_a_new_metric_reruns_and_one_that_is_dropped_does_not(tmp_path):
    counts = []
    for metrics, success_db in (([], -40), (["psnr"], -40), ([], -3)):
        results = run(experiment("lmmse", metrics=metrics, success_db=success_db), tmp_path)
        counts.append(stored_rows(tmp_path))
        assert results.filter(["psnr"]).notna().all(axis=None)
    assert counts == [4, 8, 8] and results["success"].any()


def test_a_metric_that_raises_or_is_infinite_costs_no_row(tmp_path):
    def odd(estimate, instance):
        if instance.problem.m == 70:
            raise KeyError("no")
        return np.inf

    run(experiment("lmmse", metrics=[odd]), tmp_path)
    first, second = (own for _, own in cs.load(tmp_path).groupby("m"))
    assert np.isposinf(first["odd"]).all() and second["odd"].isna().all()
    assert (second["status"] == "ok").all() and "KeyError" in second["message"].iloc[0]


@pytest.mark.parametrize("support", [[3, 5], np.full(400, 2.0)])
def test_a_support_that_is_no_mask_is_invalid(support):
    with pytest.raises(cs.InputError, match="mask"):
        cs.solve(lambda problem: cs.Estimate(np.zeros(400), support=support), draw()[0])


@pytest.mark.parametrize("format", [1, 2])
def test_older_runs_gain_the_new_columns(format):
    results = cs.load(DATA / f"run-format-{format}")
    assert_array_equal(results["nmse"], results["mse"] / results["guess_mse"])
    assert_array_equal(results["success"], results["nmse"] <= 1e-4)


def test_toeplitz_columns_have_their_correlation():
    A = draw(40, 200, matrix={"name": "toeplitz", "correlation": -0.8})[0].A
    lags = np.abs(np.arange(40) - np.arange(40)[:, None])
    assert_allclose(A.T @ A / 200, (-0.8) ** lags, atol=0.06)


def test_a_sparse_binary_matrix_stays_sparse_and_is_solved():
    problem, x = draw(100_000, 0.4, 60, cs.BernoulliGaussian(0.05), matrix="sparse-binary")
    assert problem.A.nnz == 800_000 and set((problem.A != 0).sum(axis=0)) == {8}
    assert abs(problem.A.sum(axis=1).var() / problem.A.data[0] ** 2 / 20 - 1) < 0.05  # Poisson
    assert db(np.mean((cs.solve("gamp", problem).x - x) ** 2)) < -55
    with pytest.raises(ValueError, match="read-only"):
        problem.A.data[0] = 0


def test_letter_case_changes_nothing():
    prior = {"Name": "Sparse", "K": 4, "Amplitudes": "Laplace"}
    typed = experiment([{"Name": "Lasso", "Penalty": 0.1}], prior=prior)
    prior = {"name": "sparse", "k": 4, "amplitudes": "laplace"}
    clean = experiment([{"name": "lasso", "penalty": 0.1}], prior=prior)
    assert_array_equal(typed.solve("lasso(penalty=0.1)").x, clean.solve("lasso(penalty=0.1)").x)
