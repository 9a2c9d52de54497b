"""NumPy's `.npy` and `.npz` files, and SciPy's sparse ones."""

from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from csbench.errors import InputError
from csbench.files.variables import Stored, Variables, Wanted, read_wanted


def read(path: Path, wanted: Wanted) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return Stored(loaded.shape, lambda: loaded).dense()
        with loaded:
            if {"format", "shape", "data"} <= set(loaded.files):
                from scipy.sparse import load_npz

                return Stored(tuple(loaded["shape"].tolist()), partial(load_npz, path)).dense()
            return read_wanted(_variables(loaded), wanted)
    except ValueError as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                "it is not a plain array of numbers, and pickles are never loaded"
            ) from None
        raise


def _variables(archive: Any) -> Variables:
    variables: Variables = dict.fromkeys(archive.files)
    for member in archive.zip.namelist():
        if member.endswith(".npy"):
            name = member.removesuffix(".npy")
            with archive.zip.open(member) as file:
                shape, _, dtype = _header(file)
            if dtype.kind in "biufcO":  # objects stay, to be refused as pickles if chosen
                variables[name] = Stored(shape, partial(archive.get, name))
    return variables


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
