"""Turning users' numbers into arrays, or into an error that says why not."""

from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array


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
    # The extremes show any NaN or infinity, with no temporary as large as the array.
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        place = f" at index {', '.join(map(str, where))}" if where else ""
        raise InputError(f"{name} has a NaN or infinite value{place}.")


def finite_array(name: str, value: Any) -> Array:
    """`value` as a float64 array with no NaN or infinity."""
    array = real_array(name, value).astype(float, copy=False)
    require_finite(name, array)
    return array


def non_negative_array(name: str, value: Any) -> Array:
    array = finite_array(name, value)
    if (array < 0).any():
        raise InputError(f"{name} must be 0 or more, not {array.min():g}.")
    return array


def vector(name: str, array: Array, length: int, why: str) -> Array:
    """`array`, which may be a single row or column, with one dimension."""
    if array.shape not in ((length,), (length, 1), (1, length)):
        raise InputError(
            f"{name} has shape {array.shape}, but {why}, so it needs {length} entries."
        )
    return array.reshape(length)


def probabilities(name: str, value: Any) -> tuple[float, ...]:
    """A list of probabilities that sum to 1, within the rounding of typed decimals."""
    array = non_negative_array(name, value)
    if array.ndim != 1 or array.size == 0:
        raise InputError(f"{name} must be a list of probabilities.")
    if abs(array.sum() - 1) > 1e-3:
        raise InputError(f"{name} must sum to 1, not {array.sum():g}.")
    return tuple(array.tolist())
