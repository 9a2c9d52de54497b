"""Users' matrices, signals and instances, and solvers that work from files."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse
from support import SPARSE, experiment, run, stored_rows

import csbench as cs
from csbench.model.csv_table import parse
from csbench.model.data_files import read_array

RNG = np.random.default_rng(0)
A = RNG.standard_normal((30, 50)) * (RNG.random((30, 50)) < 0.7)
X = np.array([SPARSE.sample(50, RNG) for _ in range(3)])
Y = X @ A.T + 0.01 * RNG.standard_normal((3, 30))


def save_v73(path, array, kind="double"):
    """MATLAB's v7.3 layout: HDF5 behind a header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        if sparse.issparse(array):
            group = file.create_group("A")
            group.attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
            group.update(
                data=array.data, ir=array.indices.astype("u8"), jc=array.indptr.astype("u8")
            )
        else:
            file["A"] = array.T
            file["A"].attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


FORMATS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, a: np.save(path, np.asfortranarray(a)),
    "a.npz": lambda path, a: np.savez(path, other=1, A=a),
    "sparse.npz": lambda path, a: sparse.save_npz(path, sparse.csr_array(a)),
    "a.MAT": lambda path, a: io.savemat(path, {"A": a, "note": "text"}, appendmat=False),
    "sparse.mat": lambda path, a: io.savemat(path, {"A": sparse.csc_array(a)}),
    "v73.mat": save_v73,
    "v73sparse.mat": lambda path, a: save_v73(path, sparse.csc_array(a)),
    "a.csv": lambda path, a: np.savetxt(path, a, delimiter=","),
    "a.txt": np.savetxt,
    "pandas.csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    "numbered.csv": lambda path, a: pd.DataFrame(a).to_csv(path, index=False),
    "german.csv": lambda path, a: (
        pd.DataFrame(a).add_prefix("c").to_csv(path, sep=";", decimal=",", index=False)
    ),
}


def with_matrix(path, algorithms=("gamp",), **changes):
    return experiment(
        list(algorithms),
        **({"n": None, "rate": None, "matrix": {"file": path, "key": "A"}} | changes),
    )


def test_the_same_matrix_from_every_format_gives_the_same_scores(tmp_path):
    experiments = []
    for name, save in FORMATS.items():
        save(tmp_path / name, A)
        experiments.append(with_matrix(tmp_path / name))
        assert_array_equal(experiments[-1].instance().problem.A, A, name)
    assert len({each.settings[0].model.key for each in experiments}) == 1
    assert run(experiments[0])["mse"].equals(run(experiments[-1])["mse"])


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
    assert (given.trial_count, given.settings[0].model.why_no_bound is None) == (3, False)
    assert_array_equal(given.instance(1).x, X[1])
    assert_allclose(given.settings[0].cells[0].noise_var, np.mean(X**2) / 100)
    with pytest.raises(cs.InputError, match="layout"):
        experiment("gamp", n=None, signals=tmp_path / "x.npy")


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


BAD_FILES = {
    "objects.npy": (lambda path: np.save(path, np.array([Bomb()])), "pickles"),
    "objects.npz": (lambda path: np.savez(path, A=np.array([Bomb()])), "pickles"),
    "pickle.npy": (lambda path: path.write_bytes(pickle.dumps(Bomb())), "pickles"),
    "a.pkl": (lambda path: path.write_bytes(pickle.dumps(Bomb())), "data files end in"),
    "missing.npy": (lambda path: None, "no such file"),
    "empty.mat": (lambda path: path.touch(), "Cannot read"),
    "key.npz": (lambda path: np.savez(path, A1=A), "Did you mean 'A1'|Choose from: A1"),
    "complex.mat": (lambda path: io.savemat(path, {"A": 1j * A}), "complex"),
    "struct.mat": (lambda path: io.savemat(path, {"A": {"a": 1}}), "numbers"),
    "table.mat": (lambda path: save_v73(path, A, "table"), "not an array of numbers"),
    "nan.csv": (lambda path: path.write_text("1.5,2\nnan,4"), "NaN"),
    "wide.csv": (lambda path: path.write_text("1,2", encoding="utf-16"), "UTF-8"),
    "vector.npy": (lambda path: np.save(path, A[0]), "should hold a matrix"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_names_its_cause(tmp_path, name):
    save, cause = BAD_FILES[name]
    save(tmp_path / name)
    with pytest.raises(cs.InputError, match=cause):
        with_matrix(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "cause"), [({"n": 30}, "50 unknowns"), ({"rate": 0.9}, "the matrix has 30")]
)
def test_an_experiment_that_disagrees_with_its_matrix(tmp_path, changes, cause):
    np.save(tmp_path / "a.npy", A)
    with pytest.raises(cs.InputError, match=cause):
        with_matrix(tmp_path / "a.npy", **changes)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\r\n4,5e-1,6\r\n",
        "My matrix, 2024\n\na,b,c\n1.5, -2, 3\n,,\n4, .5, 6\n\n",
        "sep=;\n1,5;-2;3;\n4;0,5;6;",
        '"1,5","-2","3"\n"4","0,5","6"',
        "# made by hand\n  1.5   \N{MINUS SIGN}2  3\n  +4.0  0.5  6",
        "name\ta\tb\tc\nfirst\t1.5\t-2\t3\nsecond\t4\t0.5\t6",
        '"","V1","V2","V3"\n"1",1.5,-2,3\n"2",4,0.5,6',
        ",,,\n,1.5,-2,3\n,4,0.5,6",
    ],
)
def test_csv_as_people_save_it(text):
    assert_array_equal(parse(text), [[1.5, -2, 3], [4, 0.5, 6]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.5,2,3\n4,5\n6,7,8", "line 2 has 2 values"),
        ("1.5,x,3\n4,5,6", "line 1 has 'x'"),
        ("1.5,2,3\n4,,6", "line 2 has an empty cell"),
        (",2.5,3\n4,5,6\n9,5,6", "line 1 has an empty cell"),
        ("0,5\n1,25", "decimal comma"),
        ("1,234;2\n3;4", "decimals or thousands"),
        ("1,2,3\n4,5,6", "data or column numbers"),
        ("a,b\n", "no numbers"),
        ("1.5,2\n#N/A,3\n4,5", "line 2 has '#N/A'"),
        ("id,a\n0,1.5\n1,2.5\n2,0.5", "data or row numbers"),
        ('"V1" "V2"\n"1" 0.5 2\n"2" 1 3\n"3" 1 4', "data or row numbers"),
    ],
)
def test_an_ambiguous_csv_is_refused(text, cause):
    with pytest.raises(cs.InputError, match=cause):
        parse(text)


@pytest.mark.parametrize("text", ["0,1.5,0", "0\n1.5\n0", "0\n0.0\n1.5\n0.0", "x\n0\n1.5\n0"])
def test_a_vector_in_a_csv(text):
    assert_array_equal(parse(text).ravel(), [0, 1.5, 0])


@pytest.mark.parametrize("format", ["npz", "mat"])
def test_a_solver_in_another_language_scores_as_it_would_in_python(tmp_path, format):
    paths = cs.export(experiment("lmmse"), tmp_path / "problems", format)
    (answers := tmp_path / "answers").mkdir()
    for path in paths[:-1]:
        problem = io.loadmat(path, squeeze_me=True) if format == "mat" else np.load(path)
        assert "x" not in problem
        matrix = read_array(path.with_name(str(problem["matrix_file"])))[: problem["m"]]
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
