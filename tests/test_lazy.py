"""The Gaussian matrix that is never stored."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import SPARSE, db, draw, error_db, experiment, run, stored_rows

import csbench as cs
from benchmarks.baselines.gamp import numpy_gamp
from csbench.kernels.combine import add_and_project, add_combination, project, subtract
from csbench.kernels.normals import draw_normals
from csbench.linear import lazy

LAZY = "gaussian-lazy"


def operator(m, n, seed=0):
    return lazy.LazyMatrix(m, n, np.random.default_rng(seed), 2000, 1).operator


@given(st.integers(0, 11), st.integers(1, 40_000), st.sampled_from("fd"))
def test_the_kernel_matches_numpy(count, length, dtype):
    rng = np.random.default_rng([count, length])
    rows, weights = rng.standard_normal((count, length)).astype(dtype), rng.standard_normal(count)
    vector = rng.standard_normal(length)
    moved = vector + weights @ rows
    assert_allclose(project(rows, vector), rows @ vector, atol=1e-9)
    assert_allclose(
        add_and_project(rows, weights, vector.copy(), moved), rows @ moved, rtol=1e-9, atol=1e-9
    )
    change = np.empty(length)
    squares = subtract(moved, vector, change)
    assert_allclose([*squares, *change], [moved @ moved, change @ change, *(moved - vector)])
    add_combination(rows, weights, vector)
    assert_allclose(vector, moved, atol=1e-12)


def test_the_noise_is_numpys_own():
    draw_normals(np.random.default_rng(3), drawn := np.empty(100_000, np.float32))
    assert (drawn == np.random.default_rng(3).standard_normal(drawn.size).astype("f")).all()


def test_drawing_in_the_background_changes_no_answer(monkeypatch):
    def answers():
        A, x = lazy.LazyMatrix(30, 80, np.random.default_rng(0), 99, 1).operator, np.ones(80)
        return [x := np.tanh(A.T @ np.sin(A @ x + A @ x**2)) for _ in range(20)]

    expected = answers()
    monkeypatch.setattr(lazy, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(lazy, "thread_count", lambda: 2)
    assert np.array_equal(answers(), expected)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 9))
def test_every_answer_comes_from_one_matrix(m, n, seed):
    """That makes it linear and repeatable, with the right adjoint, for nearly equal inputs too."""
    A, rng, asked = operator(m, n, seed), np.random.default_rng(seed), []
    x, z = rng.standard_normal(n), rng.standard_normal(m)
    for step in range(20):
        x, z = x + 0.1**step * rng.standard_normal(n), z + 0.1**step * rng.standard_normal(m)
        asked.append((x, A @ x, z, A.T @ z))
    entries = A @ np.eye(n)
    assert_allclose((A.T @ np.eye(m)).T, entries, atol=1e-11)
    for x, image, z, back in asked:
        assert_allclose(image, entries @ x, atol=1e-11)
        assert_allclose(back, z @ entries, atol=1e-11)


def test_its_entries_are_standard_normal_after_adaptive_products():
    A, x = operator(150, 200), np.ones(200)
    for _ in range(30):
        x = np.tanh(A.T @ (A @ x))
    entries = (A @ np.eye(200)).ravel() * np.sqrt(200)
    assert stats.kstest(entries, "norm").pvalue > 0.01


def outcomes(matrix):
    """The MSE of four steps of a GAMP that only multiplies, so that both kinds get the same one."""
    drawn = experiment([], n=150, rate=0.4, matrix=matrix, seed=int(matrix == LAZY))
    instances = (drawn.instance(trial) for trial in range(600))
    return [
        np.mean((numpy_gamp(each.problem.A, each.problem.y, 1e-3, 0.1, 0, 4)[0] - each.x) ** 2)
        for each in instances
    ]


def test_it_cannot_be_told_from_the_stored_matrix_but_a_wrong_one_can(monkeypatch):
    stored = outcomes("gaussian")
    assert stats.ks_2samp(stored, outcomes(LAZY)).pvalue > 0.05

    resolve = lazy._Side.resolve

    def forgetful(side, *vector):  # of what the other side's products have fixed
        coordinates, along_noise = resolve(side, *vector)
        return coordinates, along_noise * (side.length < 150)

    monkeypatch.setattr(lazy._Side, "resolve", forgetful)
    assert stats.ks_2samp(stored, outcomes(LAZY)).pvalue < 1e-6


@pytest.mark.parametrize("name", ["gamp", "lasso", "genie", "lmmse"])
def test_algorithms_reach_their_predictions(name):
    problem, x = draw(50_000, 0.5, 20, matrix=LAZY)
    found, gaussian = cs.replica(SPARSE, 0.5, 0.01), cs.GaussianMixture([1], [0], [0.1])
    predicted = {
        "gamp": found.bp_mse,
        "genie": found.genie_mse,
        "lasso": cs.lasso_prediction(SPARSE, 0.5, 0.01).mse,
        "lmmse": cs.replica(gaussian, 0.5, 0.01).mmse,
    }
    assert error_db(cs.solve(name, problem), x) == pytest.approx(db(predicted[name]), abs=0.3)


def test_all_share_x_and_y_and_each_continues_the_matrix_by_itself():
    first, second = (draw(matrix=LAZY) for _ in range(2))
    assert_array_equal(first[0].y, second[0].y)
    cs.solve("lasso", first[0])
    assert_allclose(first[0].A @ first[1], second[0].A @ second[1], atol=1e-12)
    alone, last = (run(experiment(each, matrix=LAZY)) for each in ("gamp", ["lasso", "gamp"]))
    assert_array_equal(alone["mse"], last.query("algorithm == 'gamp'")["mse"])


@pytest.mark.parametrize(
    "use",
    [
        *(np.asarray, abs, lambda A: A[:, :3], lambda A: A.T[0], lambda A: A**2),
        *(np.square, lambda A: A * A, lambda A: np.ones((4, 6)) + A, lambda A: A / np.ones(6)),
        *(lambda A: A.copy(), lambda A: A @ A.T + np.eye(4), lambda A: np.linalg.svd(A)),
    ],
)
def test_asking_for_entries_is_a_skip(use):
    with pytest.raises(cs.NotApplicable, match="entries"):
        use(operator(4, 6))


def test_its_length_and_a_scaled_copy_need_no_entries():
    A, x = operator(4, 6), np.ones(6)
    assert len(A) == 4
    assert_allclose((A / 2) @ x, (A @ x) / 2)


def test_numpy_can_stand_on_the_left():
    A, z = operator(4, 6), np.arange(4.0)
    assert_allclose(z @ A, A.T @ z)
    assert_allclose(z @ (np.float64(2) * A), 2 * (np.eye(4) @ A).T @ z)


def test_a_run_counts_products_and_says_when_a_budget_is_spent(tmp_path):
    def greedy(problem):
        for x in np.random.default_rng(0).standard_normal((500, problem.n)):
            problem.A @ x
        return x

    def counted(problem):
        return problem.A.T @ (problem.A @ (problem.A.T @ problem.y))

    def with_budget(**budget):
        prior = cs.GaussianMixture([0.9, 0.1], [0, 0], [0, 1])
        matrix = {"name": LAZY, **budget}
        return run(experiment([greedy, counted, "vamp"], matrix=matrix, prior=prior), tmp_path)

    results = with_budget(max_products=50)
    assert len(with_budget(max_products=50)) == len(cs.load(tmp_path)) == stored_rows(tmp_path)
    by_name = results.groupby("algorithm")
    assert by_name["status"].agg(set).to_dict() == {
        "greedy": {"timeout"},
        "counted": {"ok"},
        "vamp": {"skipped"},
    }
    assert "50 products" in results["message"][0]
    assert "memory_gb" in with_budget(memory_gb=3e-5)["message"][0]
    enough = with_budget()
    assert enough["products"][0] == 500 and stored_rows(tmp_path) == 12 + 4 + 4
    for lower in (cs.load(tmp_path, start=0), with_budget(max_products=499)):
        assert set(lower["status"][:4]) == {"timeout"}
    (change,) = cs.compare(
        enough, enough.assign(products=enough["products"] * [*[1] * 4, *[2] * 8], seconds=9.0)
    ).regressions[:1]
    assert (change.algorithm, change.measure) == ("counted", "products")
    report = cs.Report(results)
    row = report.leaderboard.set_index("algorithm").loc["counted"]
    assert row["products"] == 3 and report.leaderboard["seconds"].isna().all()
    assert "| products |" in report.markdown() and "| time |" not in report.markdown()
