"""Ridge regression, `min |y - B x|^2 + ridge |x|^2`, through the smaller Gram matrix."""

import numpy as np
from scipy.linalg import blas, lapack

from csbench.kernels.arrays import Array


def by_cholesky(B: Array, y: Array, ridge: float) -> Array:
    """In float32, and all by SciPy's BLAS: NumPy's has a thread pool of its own."""
    columns, is_wide = B.astype("f").T, B.shape[0] < B.shape[1]
    gram = blas.ssyrk(1.0, columns, trans=is_wide, lower=True)
    gram.flat[:: len(gram) + 1] += ridge
    target = y if is_wide else blas.sgemv(1.0, columns, y)
    found = lapack.sposv(gram, target, lower=True, overwrite_a=True)[1]
    return blas.sgemv(1.0, columns, found) if is_wide else found


def by_conjugate_gradients(B: Array, y: Array, ridge: float, steps: int, dtype: type) -> Array:
    """A fixed number of steps. A float32 copy pays for itself only if they are many."""
    B, y, is_wide = B.astype(dtype, copy=False), y.astype(dtype), B.shape[0] < B.shape[1]
    C, residual = (B, y) if is_wide else (B.T, y @ B)
    x, direction, size = np.zeros(B.shape[1], dtype), residual.copy(), float(residual @ residual)
    for step in range(1, steps + 1):
        half = direction @ C
        length = size / float(half @ half + ridge * (direction @ direction))
        x += length * (half if is_wide else direction)
        if step < steps:
            residual -= length * (C @ half + ridge * direction)
            last_size, size = size, float(residual @ residual)
            direction = residual + size / last_size * direction
    return x
