"""Real and finite arrays, which files and the model both ask for."""

from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array

_LARGE = 2**16  # entries


def real_array(name: str, value: Any) -> Array:
    """`value` as an array of real numbers, of whatever type it has."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} must be a rectangular array of numbers.") from None
    if array.dtype.kind == "c":
        raise InputError(f"{name} is complex, and csbench handles real problems only.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {type(value).__name__} of {array.dtype}.")
    return array


def require_finite(name: str, array: Array) -> None:
    # A large array's extremes show any NaN or infinity, with no temporary of its size.
    telling = array if array.size < _LARGE else np.array([array.min(), array.max()])
    if not np.isfinite(telling).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        place = f" at index {', '.join(map(str, where))}" if where else ""
        raise InputError(f"{name} has a NaN or infinite value{place}.")


def finite_array(name: str, value: Any) -> Array:
    """`value` as a float64 array with no NaN or infinity."""
    array = real_array(name, value).astype(float, copy=False)
    require_finite(name, array)
    return array
