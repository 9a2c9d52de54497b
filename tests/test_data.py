"""Users' matrices, signals and instances, and solvers that work from files."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse
from support import SPARSE, experiment, needs_octave, octave, run, stored_rows

import csbench as cs
from csbench.files import read_array

RNG = np.random.default_rng(0)
A = RNG.standard_normal((30, 50)) * (RNG.random((30, 50)) < 0.7)
X = np.array([SPARSE.sample(50, RNG) for _ in range(3)])
Y = X @ A.T + 0.01 * RNG.standard_normal((3, 30))


def with_matrix(path, algorithms=("gamp",), **changes):
    return experiment(
        list(algorithms),
        **({"n": None, "rate": None, "matrix": {"file": path, "key": "A"}} | changes),
    )


def test_the_same_matrix_from_two_formats_gives_the_same_scores(tmp_path):
    np.save(tmp_path / "a.npy", A)
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(A))
    first, second = with_matrix(tmp_path / "a.npy"), with_matrix(tmp_path / "a.mtx")
    assert_array_equal(second.instance().problem.A, A)
    assert first.settings[0].model.key == second.settings[0].model.key
    assert run(first)["mse"].equals(run(second)["mse"])


def test_without_theory_the_gap_is_to_the_genie_and_an_edit_reruns(tmp_path):
    np.save(tmp_path / "a.npy", A)
    built_once = with_matrix(tmp_path / "a.npy", rate=[0.4, 0.6])
    for scale, rows in ((1, 8), (2, 16)):
        np.save(tmp_path / "a.npy", scale * A)
        results = run(built_once, tmp_path / "out")
        assert stored_rows(tmp_path / "out") == rows
    board = cs.leaderboard(results).set_index("algorithm")
    assert results["mmse"].isna().all() and set(board["reference"]) == {"genie"}
    assert board.loc["genie", "gap_db"] == 0


@pytest.mark.parametrize("stacked", [False, True])
def test_whole_instances(tmp_path, stacked):
    matrices = np.array([A, A, A]) if stacked else A
    np.savez(tmp_path / "a.npz", A=matrices, x=X, y=Y)
    io.savemat(
        tmp_path / "a.mat", {"A": np.moveaxis(matrices, 0, 2) if stacked else A, "X": X.T, "y": Y.T}
    )
    for name in ("a.npz", "a.mat"):
        given = cs.Experiment(
            instances=tmp_path / name, algorithms=[{"name": "lasso", "penalty": 0.1}, "gamp"]
        )
        assert_array_equal(given.instance(2).problem.y, Y[2])
        assert_array_equal(given.instance(2).x, X[2])
    results = run(given)
    assert results["status"].tolist() == ["ok"] * 3 + ["skipped"] * 3 + ["ok"] * 3
    assert cs.leaderboard(results)["rank"].notna().tolist() == [True, False, False]


def test_signals_with_random_matrices(tmp_path):
    np.save(tmp_path / "x.npy", X.T)
    given = experiment(
        "gamp", n=50, trials=None, signals=tmp_path / "x.npy", gamma_db=None, snr_db=20
    )
    assert (given.trial_count, given.prepared().plan.lacks_bound) == (3, True)
    assert_array_equal(given.instance(1).x, X[1])
    assert_allclose(given.settings[0].cells[0].noise_var, np.mean(X**2) / 100)
    with pytest.raises(cs.InputError, match="layout"):
        experiment("gamp", n=None, signals=tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("changes", "cause"), [({"n": 30}, "50 unknowns"), ({"rate": 0.9}, "the matrix has 30")]
)
def test_an_experiment_that_disagrees_with_its_matrix(tmp_path, changes, cause):
    np.save(tmp_path / "a.npy", A)
    with pytest.raises(cs.InputError, match=cause):
        with_matrix(tmp_path / "a.npy", **changes)


@pytest.mark.parametrize("format", ["npz", "mat"])
def test_a_solver_in_another_language_scores_as_it_would_in_python(tmp_path, format):
    paths = cs.export(experiment("lmmse"), tmp_path / "problems", format)
    (answers := tmp_path / "answers").mkdir()
    for path in paths[:-1]:
        problem = io.loadmat(path, squeeze_me=True) if format == "mat" else np.load(path)
        assert "x" not in problem
        matrix = read_array(path.with_name(str(problem["matrix_file"])))[: int(problem["m"])]
        ridge = matrix @ matrix.T + problem["noise_var"] / 0.1 * np.eye(len(matrix))
        answer = {"x": (matrix.T @ np.linalg.solve(ridge, problem["y"]))[:, None], "seconds": 0.25}
        (io.savemat if format == "mat" else lambda to, a: np.savez(to, **a))(
            answers / path.name, answer
        )

    results = run(experiment([{"estimates": answers}, "lmmse"])).set_index("algorithm")
    assert results.loc["answers", "status"].tolist() == ["ok", "ok", "ok", "invalid"]
    assert_allclose(results.loc["answers", "mse"][:3], results.loc["lmmse", "mse"][:3], rtol=1e-9)
    assert (results.loc["answers", "seconds"][:3] == 0.25).all()
    assert (run(experiment([{"estimates": answers}], seed=1))["status"] == "invalid").all()


@pytest.mark.parametrize("channel", ["gaussian", {"name": "quantized", "bits": 3}])
def test_exported_matlab_files_hold_doubles_and_text(tmp_path, channel):
    cs.export(experiment("lmmse", channel=channel), tmp_path, "mat")
    kinds = {kind for path in tmp_path.glob("*.mat") for _, _, kind in io.whosmat(path)}
    assert kinds == {"double", "char"}


@needs_octave
def test_the_matlab_loop_in_the_docs_runs_and_is_scored(tmp_path):
    page = (Path(__file__).parents[1] / "docs/data.md").read_text()
    (loop,) = re.findall("```matlab\n(.*?)```", page, re.S)
    cs.export(experiment("lmmse"), tmp_path / "problems", "mat")
    (tmp_path / "my_solver.m").write_text(
        "function x = my_solver(A, y, noise_var)\n"
        "    x = A' * ((A * A' + noise_var / 0.1 * eye(numel(y))) \\ y);\n"
        "end\n"
    )
    octave(loop, tmp_path)
    results = run(experiment([{"estimates": tmp_path / "answers"}, "lmmse"])).set_index("algorithm")
    assert results.loc["answers", "status"].tolist() == ["ok"] * 4
    assert_allclose(results.loc["answers", "mse"], results.loc["lmmse", "mse"], rtol=1e-9)
    assert (results.loc["answers", "seconds"] > 0).all()


def test_a_run_says_what_it_read(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", A=A, x=X.T, y=Y)
    run(cs.Experiment(instances=tmp_path / "a.npz", algorithms="genie"), progress=True)
    said = capsys.readouterr().err
    assert "a matrix of 30 x 50 entries from a.npz" in said and "3 signals of 50 entries" in said


def test_exporting_again_keeps_an_answer_saved_over_its_problem(tmp_path):
    first, *_ = cs.export(experiment("lmmse"), tmp_path)
    np.savez(first, x=np.ones(100))
    with pytest.warns(UserWarning, match="may be yours"):
        assert first not in cs.export(experiment("lmmse"), tmp_path)
    assert "x" in np.load(first)
