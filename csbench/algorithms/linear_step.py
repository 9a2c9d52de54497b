"""VAMP's linear half: ridge regressions at any weight, from one decomposition of the matrix.

That is the eigendecomposition of the smaller Gram matrix, several times cheaper than an SVD.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from csbench.algorithms.products.base import back_project
from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.machine import require_memory
from csbench.model.problem import Problem

_RESOLVED = 1e-14  # of the largest eigenvalue: the Gram matrix's rounding counts as noise

Product = Callable[[Array], Array]


@dataclass(frozen=True)
class LinearStep:
    """With `A = U S V^T`: `eigenvalues` is S^2, and `rotate` and `restore` are U^T and V S.

    A tall matrix has `rotate = S U^T` and `restore = V` instead.
    """

    forward: Product
    rotate: Product
    restore: Product
    eigenvalues: Array

    def correct(
        self, problem: Problem, belief: Array, belief_var: float
    ) -> tuple[Array, float, float]:
        """What to add to a belief about x to get an independent view of it, and that view's error
        variance. The last value is the belief's squared residual.
        """
        assert problem.noise_var is not None
        residual, n = problem.y - self.forward(belief), problem.n
        ridge = max(problem.noise_var / belief_var, _RESOLVED * self.eigenvalues[-1], 1e-300)
        gains = 1 / (self.eigenvalues + ridge)
        learned = float((self.eigenvalues * gains).sum())
        if not learned:
            return belief, math.inf, 0.0
        left = n - gains.size + ridge * float(gains.sum())  # n - learned, without the cancellation
        correction = self.restore(gains * self.rotate(residual)) * (n / learned)
        return correction, belief_var * left / learned, float(np.square(residual).sum())


def linear_step(A: Any) -> LinearStep:
    return _of_array(A) if isinstance(A, np.ndarray) else _of_operator(A)


def _of_array(A: Array) -> LinearStep:
    """All products use SciPy's BLAS: NumPy's has a thread pool of its own, and the two fight."""
    (m, n), rank = A.shape, min(A.shape)
    require_memory(8 * (3 * rank**2 + A.size * (A.dtype != float)), f"VAMP on {m} x {n}")
    columns = A.astype(float, copy=False).T
    gram = blas.dsyrk(1.0, columns, trans=m <= n, lower=True)
    values, basis = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    values = np.maximum(values, 0)

    def product(matrix: Array, transposed: bool) -> Product:
        return lambda vector: blas.dgemv(1.0, matrix, vector, trans=transposed)

    forward, backward = product(columns, True), product(columns, False)
    into, out_of = product(basis, True), product(basis, False)
    if m <= n:
        return LinearStep(forward, into, lambda weights: backward(out_of(weights)), values)
    return LinearStep(forward, lambda residual: into(backward(residual)), out_of, values)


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
