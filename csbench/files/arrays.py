"""Reading and writing a file of any format. Nothing here can run code: pickles are refused."""

import hashlib
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.files import matlab, numpy_files, text
from csbench.files.variables import Fits, NoSuchArray, Shape, Wanted
from csbench.finite import finite_array
from csbench.kernels.arrays import Array

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".mtx")
_READERS: Mapping[str, Callable[[Path, Wanted], Any]] = {
    ".npy": numpy_files.read,
    ".npz": numpy_files.read,
    ".mat": matlab.read,
    **dict.fromkeys(_TEXT_SUFFIXES, text.read),
}
SUFFIXES = tuple(_READERS)


def _has_several_entries(shape: Shape) -> bool:
    return math.prod(shape) > 1


def read_array(path: Path, key: str | None = None, fits: Fits = _has_several_entries) -> Array:
    """The finite float64 array named `key` in a file, or else the only one whose shape `fits`."""
    reader = _READERS.get(path.suffix.lower())
    if path.suffix.lower() == ".gz" and Path(path.stem).suffix.lower() in _TEXT_SUFFIXES:
        reader = text.read
    if reader is None:
        raise InputError(
            f"Cannot read {path}: data files end in {', '.join(SUFFIXES)}, and text may add .gz."
        )
    if not path.is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        return finite_array(key or "the array", reader(path, Wanted(key, fits)))
    except Exception as error:  # each library has its own ways to refuse a damaged file
        kind = NoSuchArray if isinstance(error, NoSuchArray) else InputError
        raise kind(f"Cannot read {path}: {str(error).rstrip('.') or repr(error)}.") from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write a `.npz` or `.mat` file."""
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        matlab.write(path, arrays)


def digest(array: Array) -> str:
    """A name for an array's shape and values, whatever file they came from."""
    hashed = hashlib.sha256(repr(array.shape).encode())
    hashed.update(np.ascontiguousarray(array + 0.0).data)  # -0.0 becomes 0.0
    return hashed.hexdigest()[:16]
