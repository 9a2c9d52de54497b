"""The array type that all layers share, and the layouts that kernels want."""

import math
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

_CACHE_LINE = 64


def read_only(array: Array) -> Array:
    """A view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(shape: tuple[int, ...], dtype: Any, allocate: Any = np.zeros) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(size + _CACHE_LINE, np.uint8)
    start = -buffer.__array_interface__["data"][0] % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)
