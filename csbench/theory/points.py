"""Theory's arguments broadcast, and its results take their shape."""

from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels.arrays import Array
from csbench.model.checks import non_negative_array


def flatten(**arguments: Any) -> tuple[tuple[int, ...], list[Array]]:
    """The common shape of non-negative arguments, and each of them spread over it and flat."""
    arrays = {name: non_negative_array(name, value) for name, value in arguments.items()}
    if "rate" in arrays and not arrays["rate"].all():
        raise InputError("rate must be positive: it is measurements per unknown, M / N.")
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = " and ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"The shapes of {shapes} do not broadcast together.") from None
    return shape, [np.broadcast_to(array, shape).flatten() for array in arrays.values()]


def shaped(values: Array, shape: tuple[int, ...]) -> Any:
    """Flat results as an array of `shape`, or as a Python number if the arguments were scalars."""
    return values.reshape(shape) if shape else values.item()
