"""MATLAB's `.mat` files. A field of a struct is a variable named like `Problem.A`."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from csbench.errors import InputError
from csbench.files import octave, text
from csbench.files.variables import Shape, Stored, Variables, Wanted, read_wanted
from csbench.kernels.arrays import Array
from csbench.machine import require_memory

_NUMERIC_CLASS = re.compile(r"double|single|logical|sparse|u?int\d+")
_GZIP_MAGIC = b"\x1f\x8b"

Source = Path | IO[bytes]


def read(path: Path, wanted: Wanted) -> Any:
    from scipy import io

    with path.open("rb") as file:
        header = file.read(128)
    if header.startswith(b"#"):
        return read_wanted(octave.variables(text.contents(path)), wanted)
    is_v4 = 0 in header[:4] and not header.startswith(_GZIP_MAGIC)
    if not is_v4 and header[126:] not in (b"IM", b"MI"):
        raise InputError("it is not in MATLAB's binary format. Save it with `save -v7`")
    if io.matlab.matfile_version(path)[0] == 2:
        return _read_hdf5(path, wanted)
    return read_wanted(_variables(path, wanted.key), wanted)


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    """Numbers are written as doubles, since MATLAB rounds whatever touches an integer."""
    from scipy import io

    if max(8 * np.size(array) for array in arrays.values()) >= 2**31:
        raise InputError("A MATLAB v5 file cannot hold an array over 2 GB. Export as npz instead.")
    doubles = {
        name: value if isinstance(value, str) else np.asarray(value, float)
        for name, value in arrays.items()
    }
    io.savemat(path, doubles, oned_as="column")


def _variables(path: Path, key: str | None) -> Variables:
    variables: Variables = {}
    structs = {}
    for source, name, shape, kind in _listing(path):
        variables[name] = None
        if _NUMERIC_CLASS.fullmatch(kind):
            variables[name] = Stored(tuple(map(int, shape)), partial(_load, source, name))
        elif kind == "struct":
            structs[name] = source
    # A struct must be loaded whole to be listed, so that is done only if it may hold the array.
    for name, source in structs.items():
        if key is None or key.lower().split(".")[0] == name.lower() or key not in variables:
            variables |= _fields(name, _load(source, name))
    return variables


def _listing(path: Path) -> list[tuple[Source, str, Shape, str]]:
    """Each variable's source, name, shape and class."""
    from scipy import io

    listing: list[tuple[Source, str, Shape, str]] = []
    try:
        listing = [(path, name, shape, kind) for name, shape, kind in io.whosmat(path)]
    except TypeError:  # a string, table or datetime has no shape, so list one variable at a time
        require_memory(2 * path.stat().st_size, "The workspace")
        with path.open("rb") as file:
            parts = io.matlab.varmats_from_mat(file)
        for _, part in parts:
            try:
                listing.append((part, *io.whosmat(part)[0]))
            except TypeError:
                continue
    # MATLAB keeps its objects' contents in a nameless array of bytes.
    return [entry for entry in listing if entry[1] != "__function_workspace__"]


def _load(source: Source, name: str) -> Any:
    from scipy import io

    return io.loadmat(source, variable_names=[name])[name]


def _fields(name: str, value: Any) -> Variables:
    """A loaded value, and if it is one struct, all that is in it."""
    dtype = getattr(value, "dtype", np.dtype(object))
    if dtype.kind in "biufc":
        return {name: Stored(value.shape, lambda: value)}
    variables: Variables = {name: None}
    if type(value) is np.ndarray and value.size == 1:  # its subclasses are MATLAB's objects
        for field in dtype.names or ():
            variables |= _fields(f"{name}.{field}", value[field].item())
    return variables


def _read_hdf5(path: Path, wanted: Wanted) -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError("MATLAB's v7.3 format needs h5py: pip install h5py") from None
    with h5py.File(path, "r") as file:
        return read_wanted(_hdf5_variables(file), wanted)


def _hdf5_variables(group: Any, prefix: str = "") -> Variables:
    variables: Variables = {}
    for field, node in group.items():
        if field.startswith("#"):  # the contents of cells and objects
            continue
        name = prefix + field
        kind = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
        variables[name] = None
        if "MATLAB_sparse" in node.attrs:
            shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
            variables[name] = Stored(shape, partial(_hdf5_sparse, node, shape))
        elif isinstance(node, Mapping):
            if kind == "struct":
                variables |= _hdf5_variables(node, f"{name}.")
        elif _NUMERIC_CLASS.fullmatch(kind) and _holds_values(node):
            variables[name] = Stored(node.shape[::-1], partial(_hdf5_dense, node))
    return variables


def _holds_values(dataset: Any) -> bool:
    """An empty array holds its shape instead, and a field of a struct array holds references."""
    return "MATLAB_empty" not in dataset.attrs and dataset.dtype.kind != "O"


def _hdf5_dense(dataset: Any) -> Array:
    return _joined(dataset[()]).T  # MATLAB's columns are HDF5's rows


def _hdf5_sparse(group: Any, shape: Shape) -> Any:
    from scipy import sparse

    parts = (np.ravel(group.get(name, np.zeros(0, int))) for name in ("data", "ir", "jc"))
    values, rows, starts = parts
    return sparse.csc_array((_joined(values), rows.astype(int), starts.astype(int)), shape)


def _joined(values: Array) -> Array:
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
