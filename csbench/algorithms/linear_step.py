"""VAMP's linear half: ridge regressions at any weight, from one decomposition of the matrix.

That is the eigendecomposition of the smaller Gram matrix, several times cheaper than an SVD. The
SVD is for the matrix whose Gram matrix would lose measurements in its rounding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.linear.products import back_project
from csbench.machine import require_memory
from csbench.model.problem import Problem

# Shares of the largest eigenvalue, under which a decomposition's rounding counts as noise.
_GRAM_RESOLUTION, _SVD_RESOLUTION = 1e-14, 1e-28
_MARGIN = 100

Product = Callable[[Array], Array]


@dataclass(frozen=True)
class LinearStep:
    """With `A = U S V^T`: `eigenvalues` is S^2, and `rotate` and `restore` are U^T and V S.

    From the Gram matrix of a tall matrix, `rotate = S U^T` and `restore = V` instead.
    """

    forward: Product
    rotate: Product
    restore: Product
    eigenvalues: Array
    """In increasing order."""
    resolution: float = _GRAM_RESOLUTION

    def unresolved(self, noise_to_signal: float) -> Array:
        """Which directions are lost in the decomposition's rounding, and not in the noise."""
        rounding = _MARGIN * self.resolution * self.eigenvalues[-1]
        return (self.eigenvalues < rounding) & (noise_to_signal < rounding)

    def correct(
        self, problem: Problem, belief: Array, belief_var: float
    ) -> tuple[Array, float, float]:
        """What to add to a belief about x to get an independent view of it, and that view's error
        variance. The last value is the belief's squared residual.
        """
        assert problem.noise_var is not None
        residual, n = problem.y - self.forward(belief), problem.n
        ridge = max(problem.noise_var / belief_var, self.resolution * self.eigenvalues[-1], 1e-300)
        gains = 1 / (self.eigenvalues + ridge)
        learned = float((self.eigenvalues * gains).sum())
        if not learned:
            return belief, math.inf, 0.0
        left = n - gains.size + ridge * float(gains.sum())  # n - learned, without the cancellation
        correction = self.restore(gains * self.rotate(residual)) * (n / learned)
        return correction, belief_var * left / learned, float(np.square(residual).sum())


def linear_step(A: Any, noise_to_signal: float) -> LinearStep:
    """`noise_to_signal` is the least noise variance to be met, over the prior's variance."""
    if not isinstance(A, np.ndarray):
        return _of_operator(A)
    step = _by_gram_matrix(A)
    if not step.unresolved(noise_to_signal).any():
        return step
    del step
    return _by_svd(A)


def _product(matrix: Array, transposed: bool) -> Product:
    """With SciPy's BLAS: NumPy's has a thread pool of its own, and the two fight."""
    return lambda vector: blas.dgemv(1.0, matrix, vector, trans=transposed)


def _by_gram_matrix(A: Array) -> LinearStep:
    (m, n), rank = A.shape, min(A.shape)
    require_memory(8 * (3 * rank**2 + A.size * (A.dtype != float)), f"VAMP on {m} x {n}")
    columns = A.astype(float, copy=False).T
    gram = blas.dsyrk(1.0, columns, trans=m <= n, lower=True)
    values, basis = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    values = np.maximum(values, 0)
    forward, backward = _product(columns, True), _product(columns, False)
    into, out_of = _product(basis, True), _product(basis, False)
    if m <= n:
        return LinearStep(forward, into, lambda weights: backward(out_of(weights)), values)
    return LinearStep(forward, lambda residual: into(backward(residual)), out_of, values)


def _by_svd(A: Array) -> LinearStep:
    (m, n), rank = A.shape, min(A.shape)
    require_memory(8 * (4 * rank**2 + 4 * A.size), f"VAMP on {m} x {n}")
    columns = A.astype(float, copy=False).T
    right, singular, left = linalg.svd(columns, full_matrices=False, check_finite=False)
    rotate = _product(np.asfortranarray(left[::-1]), False)
    restore = _product(np.asfortranarray(right[:, ::-1] * singular[::-1]), False)
    values = singular[::-1] ** 2
    return LinearStep(_product(columns, True), rotate, restore, values, _SVD_RESOLUTION)


def _of_operator(A: Any) -> LinearStep:
    """Orthogonal rows of one norm need no decomposition."""
    probe = np.random.default_rng(0).standard_normal(A.shape[0])
    image = A @ back_project(A, probe)
    scale = (image * probe).sum() / np.square(probe).sum()
    if not np.allclose(image, scale * probe, rtol=0, atol=1e-5 * scale):
        raise NotApplicable(
            "vamp needs the matrix's entries, unless its rows are orthogonal and of one norm."
        )
    values = np.full(probe.size, scale)
    return LinearStep(A.matvec, lambda residual: residual, lambda z: back_project(A, z), values)
