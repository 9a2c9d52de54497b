"""Arrays that the operating system keeps read-only, so that not even C code can alter them."""

import ctypes
import math
import mmap
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from csbench.kernels.arrays import Array


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def protected_array(
    shape: tuple[int, ...], fill: Callable[[Array], object], dtype: Any = float
) -> Array:
    """An array that `fill` writes once. A later write to it is a segmentation fault."""
    memory = mmap.mmap(-1, np.dtype(dtype).itemsize * math.prod(shape), flags=mmap.MAP_PRIVATE)
    if hasattr(mmap, "MADV_HUGEPAGE"):  # as NumPy asks for its own large arrays
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    fill(np.frombuffer(memory, dtype).reshape(shape))
    array: Array = np.frombuffer(memoryview(memory).toreadonly(), dtype).reshape(shape)
    start, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
    if _c_library().mprotect(start, size, mmap.PROT_READ):
        raise OSError(ctypes.get_errno(), "Cannot make the matrix read-only")
    return array


def protected_copy(array: Array, dtype: Any = None) -> Array:
    if not array.size:  # no memory can be mapped for it
        return array
    return protected_array(array.shape, lambda copy: np.copyto(copy, array), dtype or array.dtype)
