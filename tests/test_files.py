"""Users' files give the right array, or a message that names the cause."""

import gzip
import pickle
import struct
from io import BytesIO
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse
from support import needs_octave, octave

from csbench import InputError, machine
from csbench.files import DataFile, NoSuchArray, digest, read_array
from csbench.files.table import parse

RNG = np.random.default_rng(0)
A = RNG.standard_normal((30, 50)) * (RNG.random((30, 50)) < 0.7)
SMALL = [[1.5, -2, 3], [4, 0.5, 6]]
COORDINATES = "%%MatrixMarket matrix coordinate real general\n"


class Object(NamedTuple):
    """A MATLAB string, table or datetime, which v7.3 stores as integers that point elsewhere."""

    kind: str


def save_v5(path, **variables):
    io.savemat(path, variables)


def save_v73(path, **variables):
    """MATLAB's v7.3 layout: HDF5 behind a header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            add_to_hdf5(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def add_to_hdf5(parent, name, value):
    kind = "double"
    if isinstance(value, dict):
        kind, group = "struct", parent.create_group(name)
        for field, inner in value.items():
            add_to_hdf5(group, field, inner)
    elif isinstance(value, Object):
        kind, parent[name] = value.kind, np.ones((6, 2), "u4")
    elif sparse.issparse(value):
        group = parent.create_group(name)
        group.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        group.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
    else:
        parent[name] = np.atleast_2d(value).T
    parent[name].attrs["MATLAB_class"] = np.bytes_(kind)


def save_with_objects(path, **variables):
    """A v5 workspace that also holds a string and a table, laid out as MATLAB does."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(array_class, *parts):
        return element(14, element(6, struct.pack("<II", array_class, 0)) + b"".join(parts))

    def nameless(array_class, kind, array):
        shape = element(5, struct.pack("<ii", *array.shape))
        return matrix(array_class, shape, element(1, b""), element(kind, array.tobytes()))

    save_v5(path, **variables)
    with path.open("ab") as file:
        for name, kind in ((b"title", b"string"), (b"log", b"table")):
            texts = (element(1, text) for text in (name, b"MCOS", kind))
            file.write(matrix(17, *texts, nameless(13, 6, np.ones((6, 1), "u4"))))
        file.write(nameless(9, 2, np.ones((8, 8), "u1")))  # the objects' contents


def market(array):
    io.mmwrite(file := BytesIO(), array)
    return file.getvalue()


def holding(text):
    return lambda path: path.write_text(text)


FORMATS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, a: np.save(path, np.asfortranarray(a)),
    "a.npz": lambda path, a: np.savez(path, other=1, A=a),
    "sparse.npz": lambda path, a: sparse.save_npz(path, sparse.csr_array(a)),
    "a.MAT": lambda path, a: io.savemat(path, {"A": a, "note": "text"}, appendmat=False),
    "sparse.mat": lambda path, a: io.savemat(path, {"A": sparse.csc_array(a)}),
    "v73.mat": lambda path, a: save_v73(path, A=a),
    "v73sparse.mat": lambda path, a: save_v73(path, A=sparse.csc_array(a)),
    "a.csv": lambda path, a: np.savetxt(path, a, delimiter=","),
    "a.txt": np.savetxt,
    "pandas.csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    "numbered.csv": lambda path, a: pd.DataFrame(a).to_csv(path, index=False),
    "german.csv": lambda path, a: (
        pd.DataFrame(a).add_prefix("c").to_csv(path, sep=";", decimal=",", index=False)
    ),
    "a.dat": np.savetxt,
    "a.csv.gz": lambda path, a: pd.DataFrame(a).to_csv(path),
    "named.tsv": lambda path, a: pd.DataFrame(a).rename(index="r{}".format).to_csv(path, sep="\t"),
    "dense.mtx": io.mmwrite,
    "sparse.mtx": lambda path, a: path.write_bytes(market(sparse.coo_array(a))),
    "sparse.mtx.gz": lambda path, a: path.write_bytes(gzip.compress(market(sparse.coo_array(a)))),
    "market.txt": lambda path, a: path.write_bytes(market(sparse.coo_array(a))),
    "v4.mat": lambda path, a: io.savemat(path, {"A": a, "n": 50.0}, format="4"),
    "objects.mat": lambda path, a: save_with_objects(path, A=a, n=50),
    "v73objects.mat": lambda path, a: save_v73(path, A=a, n=50.0, when=Object("datetime")),
}


@pytest.mark.parametrize("key", ["A", None])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_matrix(tmp_path, name, key):
    FORMATS[name](tmp_path / name, A)
    matrices = DataFile(tmp_path / name, key).matrices()
    assert_array_equal(matrices, [A])
    assert digest(matrices[0]) == digest(A)


@pytest.mark.parametrize("save", [save_v5, save_v73, save_with_objects])
def test_fields_of_structs(tmp_path, save):
    path = tmp_path / "a.mat"
    save(path, Problem={"A": sparse.csc_array(A), "id": 7.0, "aux": {"b": A[:, :1]}})
    assert_array_equal(read_array(path, "Problem.A"), A)
    assert_array_equal(read_array(path, "Problem.aux.b"), A[:, :1])
    assert_array_equal(DataFile(path).matrices(), [A])
    with pytest.raises(InputError, match=r'key = "Problem\.A"'):
        read_array(path, "Problem")
    with pytest.raises(NoSuchArray, match=r"Choose from: .*Problem\.A"):
        read_array(path, "A")


@pytest.mark.parametrize(
    ("name", "save"), [("a.npz", np.savez), ("a.mat", save_v5), ("a.mat", save_v73)]
)
def test_with_no_key_only_one_array_may_fit(tmp_path, name, save):
    save(tmp_path / name, A=A, t=np.ones((1, 7)), y=A[:, :1], n=50.0)
    file = DataFile(tmp_path / name)
    assert_array_equal(file.matrices(), [A])
    assert_array_equal(file.vectors(7), np.ones((1, 7)))
    with pytest.raises(InputError, match=r"holds A \(30 x 50\), y \(30 x 1\); say which"):
        file.vectors(30)


@needs_octave
def test_what_octave_saves(tmp_path):
    octave(
        """
        A = [1.5 -2 3; 4 0.5 6]; x = [1; 2; 3]; note = "text"; n = 3; mask = A > 1;
        S = sparse(A); D = eye(3); T = ones(2, 3, 4); P.A = S; P.notes = {"a"};
        save plain.mat A x note n; save plain.txt A x; save mask.txt mask;
        save -v7 struct.mat P note; save -ascii ascii.dat A; save -z zipped.txt.gz A;
        save S.txt S; save D.txt D; save T.mat T; save P.mat P;
        save -binary binary.mat A; save -z zipped.mat A; save -ascii ascii.mat A;
        """,
        tmp_path,
    )
    for name in ("plain.mat", "plain.txt", "struct.mat", "ascii.dat", "zipped.txt.gz"):
        assert_array_equal(DataFile(tmp_path / name).matrices(), [SMALL], name)
    assert_array_equal(read_array(tmp_path / "plain.txt", "x"), [[1], [2], [3]])
    assert_array_equal(read_array(tmp_path / "plain.mat", "n"), [[3]])
    assert_array_equal(read_array(tmp_path / "mask.txt"), [[1, 0, 1], [1, 0, 1]])
    for name in ("S.txt", "D.txt", "T.mat", "P.mat", "binary.mat", "zipped.mat", "ascii.mat"):
        with pytest.raises(InputError, match="save -v7"):
            read_array(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real symmetric\n% note\n2 2 2\n1 1 1.5\n2 1 3 ", [[1.5, 3], [3, 0]]),
        ("coordinate pattern general\n2 2 1\n1 2\n", [[0, 1], [0, 0]]),
        ("array integer general\r\n2 2\r\n1\r\n2\r\n3\r\n4\r\n", [[1, 3], [2, 4]]),
    ],
)
def test_kinds_of_matrix_market(tmp_path, text, expected):
    (tmp_path / "a.mtx").write_bytes(f"%%MatrixMarket matrix {text}".encode())
    assert_array_equal(read_array(tmp_path / "a.mtx"), expected)


@pytest.mark.parametrize("name", FORMATS)
def test_an_array_past_memory_is_refused(tmp_path, monkeypatch, name):
    FORMATS[name](tmp_path / name, A)
    monkeypatch.setattr(machine, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(machine, "usable_memory", lambda: A.nbytes - 1)
    with pytest.raises(InputError, match="too large for memory"):
        read_array(tmp_path / name)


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
    "table.mat": (lambda path: save_v73(path, A=Object("table")), "not an array of numbers"),
    "nan.csv": (lambda path: path.write_text("1.5,2\nnan,4"), "NaN"),
    "wide.csv": (lambda path: path.write_text("1,2", encoding="utf-16"), "UTF-8"),
    "vector.npy": (lambda path: np.save(path, A[0]), "should hold a matrix"),
    "plain.csv.gz": (holding("1.5,2"), "Not a gzipped file"),
    "a.npy.gz": (holding(""), "data files end in"),
    "bare.mtx": (holding("1 1 2.5"), "must start with %%MatrixMarket"),
    "comma.mtx": (holding(COORDINATES + "2 2 1\n1 1 2,5"), "line 3 has '1 1 2,5'"),
    "wide.mtx": (holding(COORDINATES + "2 2 1\n1 1 2 3"), "line 3 has '1 1 2 3'"),
    "long.mtx": (holding(COORDINATES + "2 2 1\n1 1 2\n2 2 3"), "Line 4"),
    "short.mtx": (holding(COORDINATES + "2 2 99999999999\n1 1 2"), "holds fewer"),
    "huge.mtx": (holding(COORDINATES + "9000000 9000000 1\n1 1 2"), "too large for memory"),
    "complex.mtx": (lambda path: io.mmwrite(path, 1j * A), "complex"),
    "cut.mat": (
        holding("# name: A\n# type: matrix\n# rows: 2\n# columns: 2\n 1 2\n"),
        r"A on line 1 should have shape \(2, 2\)",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_names_its_cause(tmp_path, name):
    save, cause = BAD_FILES[name]
    save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        DataFile(tmp_path / name, "A").matrices()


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
        "1.5 -2 3 # sensor 1\n4 0.5 6 % sensor 2",
        "1.5,\N{EN DASH}2,3\n4,0.5,6",
        "1.5,-2,3# sensor 1, left\n4,0.5,6",
        "sensor #1,1.5,-2,3\nsensor #2,4,0.5,6",
        ",400,500,600\nleft,1.5,-2,3\nright,4,0.5,6",
        "a,b,c\n-,V,-\n1.5,-2,3\n4,0.5,6",
    ],
)
def test_csv_as_people_save_it(text):
    assert_array_equal(parse(text), SMALL)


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
        ('"V1" "V2"\n"1" 0.5 2\n"2" 1 3', "line 2 .* row numbers"),
        ("0,1.5,2\n1,2.5,3\n2,0.5,4", "line 1 .* row numbers"),
        ("7,1.5,2.5\n3,2.5,3.5", "line 1 .* row numbers"),
        ("0\n1.5\n2.5", "line 1 could be data or column numbers"),
        ("1,2,3\n4.5,5,6", "line 1 could be data or column numbers"),
        ("400,500,600\n4.5,5.5,6.5", "line 1 could be data or column numbers"),
        ("NA,NA\n1.5,2\n3.5,4", "line 1 has 'NA'"),
        ("NA,1.5\nNA,2", "line 1 has 'NA'"),
        ("x\nNA\n1.5", "line 2 has 'NA'"),
        ('x\n""\n1.5', "line 2 has an empty cell"),
        ('1.5\n""\n2.5', "line 2 has an empty cell"),
        ("1.5,2\nnan,4", "line 2 has a NaN"),
        ("1.5 2 checked\n3 4\n5 6", "line 1 has 3 values"),
        ("1.5,2\n3 4\n5 6\n7 8", "line 1 has 1 values"),
        ("x\nabout 1.5\n2.5\n3.5", "line 2 has 2 values"),
        ("1.5x\n2.5\n3.5", "line 1 has '1.5x'"),
        ("5 %;6 %\n7 %;8 %", "line 1 has '6 %'"),
        ("(1.5+2.0j)\n(1.0-2.0j)", "line 1 has"),
        ("1+2i,3\n4+1i,5", "line 1 has '1\\+2i'"),
        ("[0.5, 1.5, 2.5,", "line 1 has '\\[0.5'"),
        ("1.5,2\n####,3\n4,5.5", "line 2 has '####'"),
        (",Unnamed: 0,a\n0,0,1.5\n1,1,2.5\n2,2,0.5", "data or row numbers"),
        (",a,b\n0,1.5,2\n2,2.5,3\n5,0.5,4", "index=False"),
        ("2,3,4,5\n1,0,1,1\n0,1,1,0", "line 1 could be data or column numbers"),
        ("id,a,b\n0,1,-1\n2,1,1\n3,-1,1\n5,1,1", "data or row numbers"),
        ("1 1 0.5\n3 1 2\n1 2 -1\n2 4 7", "Matrix Market"),
        ("3 4 4\n1 1 1\n1 2 1\n2 4 1\n3 1 1", "Matrix Market"),
    ],
)
def test_an_ambiguous_csv_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_a_key_is_not_taken_for_a_column(tmp_path):
    (tmp_path / "s.csv").write_text("time,x\n0.5,1.5\n1.5,2.5\n2.5,0.5")
    with pytest.raises(InputError, match="cannot pick the column 'X'"):
        DataFile(tmp_path / "s.csv", "X").vectors(3)
    assert DataFile(tmp_path / "s.csv", layout="Columns").vectors(3).shape == (2, 3)


@pytest.mark.parametrize("text", ["0,1.5,0", "0\n1.5\n0", "0\n0.0\n1.5\n0.0", "x\n0\n1.5\n0"])
def test_a_vector_in_a_csv(text):
    assert_array_equal(parse(text).ravel(), [0, 1.5, 0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n0\n1.5\n2.5", [[0], [1.5], [2.5]]),
        ('Signal 2\n""\nx\n1.5\n2.5', [[1.5], [2.5]]),
        ("a,b,c\n0,1,2\n0.5,1.5,2.5", [[0, 1, 2], [0.5, 1.5, 2.5]]),
        ("1,0,0\n0,1,1\n1,1,0\n0,0,1", [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]]),
        ("1,0.5\n1,1.5\n1,2.5", [[1, 0.5], [1, 1.5], [1, 2.5]]),
    ],
)
def test_data_that_resembles_numbering_is_kept(text, expected):
    assert_array_equal(parse(text), expected)
