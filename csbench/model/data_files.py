"""Arrays from users' files. Nothing here can run code: pickles are refused."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError, unknown
from csbench.kernels.arrays import Array
from csbench.machine import require_memory
from csbench.model import csv_table
from csbench.model.checks import finite_array


class NoSuchArray(InputError):
    """A file holds nothing under the key."""


def _pick(key: str | None, names: list[str]) -> str:
    if key is None and len(names) != 1:
        raise InputError(f"it holds {', '.join(names) or 'nothing'}; say which array with `key`")
    alike = [name for name in names if key is None or name.lower() == key.lower()]
    if key not in names and len(alike) != 1:
        raise NoSuchArray(*unknown("key", key, names).args)
    return key if key in names else alike[0]


def _dense(sparse: Any) -> Array:
    require_memory(8 * math.prod(sparse.shape), "The {} x {} matrix".format(*sparse.shape))
    return sparse.toarray()


def _read_numpy(path: Path, key: str | None) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            require_memory(8 * loaded.size, f"An array of shape {loaded.shape}")
            return loaded
        with loaded:
            if {"format", "shape", "data"} <= set(loaded.files):
                from scipy.sparse import load_npz

                return _dense(load_npz(path))
            return loaded[_pick(key, loaded.files)]
    except ValueError as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                "it is not a plain array of numbers, and pickles are never loaded"
            ) from None
        raise


def _read_matlab(path: Path, key: str | None) -> Any:
    from scipy import io, sparse

    if io.matlab.matfile_version(path)[0] == 2:
        return _read_matlab_hdf5(path, key)
    name = _pick(key, [name for name, _, _ in io.whosmat(path)])
    array = io.loadmat(path, variable_names=[name])[name]
    return _dense(array) if sparse.issparse(array) else array


def _read_matlab_hdf5(path: Path, key: str | None) -> Any:
    from scipy import sparse

    try:
        import h5py
    except ImportError:
        raise InputError("MATLAB's v7.3 format needs h5py: pip install h5py") from None
    with h5py.File(path, "r") as file:
        stored = file[_pick(key, [name for name in file if not name.startswith("#")])]
        if "MATLAB_sparse" in stored.attrs:
            shape = int(stored.attrs["MATLAB_sparse"]), len(stored["jc"]) - 1
            parts = (np.ravel(stored.get(name, np.zeros(0, int))) for name in ("data", "ir", "jc"))
            values, rows, starts = parts
            return _dense(
                sparse.csc_array((_joined(values), rows.astype(int), starts.astype(int)), shape)
            )
        kind = np.bytes_(stored.attrs.get("MATLAB_class", "double"))
        is_numeric = re.fullmatch(rb"double|single|logical|u?int\d+", kind)
        if isinstance(stored, h5py.Group) or not is_numeric or "MATLAB_empty" in stored.attrs:
            raise InputError(f"{stored.name[1:]} is not an array of numbers")
        require_memory(8 * stored.size, f"An array of shape {stored.shape[::-1]}")
        return _joined(stored[()]).T  # MATLAB's columns are HDF5's rows


def _joined(values: Array) -> Array:
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _read_csv(path: Path, key: str | None) -> Any:
    try:
        return csv_table.parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as CSV UTF-8") from None


_READERS: Mapping[str, Callable[[Path, str | None], Any]] = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".mat": _read_matlab,
    ".csv": _read_csv,
    ".tsv": _read_csv,
    ".txt": _read_csv,
}
SUFFIXES = tuple(_READERS)


def read_array(path: Path, key: str | None = None) -> Array:
    """The finite float64 array named `key` in a file, or the only one there."""
    if path.suffix.lower() not in _READERS:
        raise InputError(f"Cannot read {path}: data files end in {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        return finite_array(key or "the array", _READERS[path.suffix.lower()](path, key))
    except Exception as error:  # each library has its own ways to refuse a damaged file
        kind = NoSuchArray if isinstance(error, NoSuchArray) else InputError
        raise kind(f"Cannot read {path}: {str(error).rstrip('.') or repr(error)}.") from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write a `.npz` or `.mat` file."""
    if path.suffix == ".npz":
        np.savez(path, **arrays)
        return
    from scipy import io

    if max(np.asarray(array).nbytes for array in arrays.values()) >= 2**31:
        raise InputError("A MATLAB v5 file cannot hold an array over 2 GB. Export as npz instead.")
    io.savemat(path, arrays, oned_as="column")


def digest(array: Array) -> str:
    """A name for an array's shape and values, whatever file they came from."""
    hashed = hashlib.sha256(repr(array.shape).encode())
    hashed.update(np.ascontiguousarray(array + 0.0).data)  # -0.0 becomes 0.0
    return hashed.hexdigest()[:16]


@dataclass(frozen=True)
class DataFile:
    """Where an experiment's array is. `layout` says whether its vectors are rows or columns."""

    file: Path
    key: str | None = None
    layout: str | None = None

    def __post_init__(self) -> None:
        if self.layout not in (None, "rows", "columns"):
            raise unknown("layout", self.layout, ["rows", "columns"])

    def __str__(self) -> str:
        return str(self.file)

    def matrices(self) -> Array:
        """A stack of one or more matrices. MATLAB stacks along the last axis, NumPy the first."""
        array = read_array(self.file, self.key)
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(
                f"{self.file} should hold a matrix, not an array of shape {array.shape}."
            )
        if array.ndim == 3 and self.file.suffix.lower() == ".mat":
            return np.moveaxis(array, 2, 0)
        return array.reshape(-1, *array.shape[-2:])

    def vectors(self, length: int | None) -> Array:
        """A stack of one or more vectors, of `length` entries if that is known."""
        array = np.atleast_2d(read_array(self.file, self.key))
        what = f"{self.file} holds an array of shape {array.shape}"
        if array.ndim > 2 or not array.size:
            raise InputError(f"{what}, not vectors.")
        ways = {"rows": array, "columns": array.T}
        fitting = [
            stack
            for layout, stack in ways.items()
            if self.layout in (None, layout) and length in (None, stack.shape[1])
        ]
        if not fitting:
            raise InputError(f"{what}, but its {self.layout or 'vectors'} need {length} entries.")
        if len(fitting) > 1 and 1 not in array.shape:
            raise InputError(f'{what}. Say which are its vectors: layout = "rows" or "columns".')
        return min(fitting, key=len)
