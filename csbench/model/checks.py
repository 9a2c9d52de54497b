"""Turning users' numbers into arrays, or into an error that says why not."""

from typing import Any

from csbench.errors import InputError
from csbench.finite import finite_array
from csbench.kernels.arrays import Array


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
