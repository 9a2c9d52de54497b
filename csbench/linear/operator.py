"""Matrices that are handed over as products, with no array of entries."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy.sparse.linalg import LinearOperator

from csbench.errors import NotApplicable
from csbench.finite import real_array
from csbench.kernels.arrays import Array
from csbench.linear.probed import OperatorProducts
from csbench.linear.products import Measured, Products

Product = Callable[[Array], Array]


class NeedsEntries(NotApplicable, AttributeError):
    """It is an AttributeError too, so that `hasattr` still answers."""


class Operator(LinearOperator):
    """A real `LinearOperator`. Treating it as an array skips the solve, and says why.

    `is_standard` promises entries of mean 0 and variance 1/N, so that no product is spent on
    finding that out.
    """

    imag = np.float64(0)  # solvers ask `np.isreal(A)`, which must not count as wanting entries

    def __init__(
        self, shape: tuple[int, int], forward: Product, backward: Product, is_standard: bool = False
    ) -> None:
        super().__init__(np.dtype(float), shape)
        self._forward, self._backward, self.is_standard = forward, backward, is_standard

    def products(self, problems: Sequence[Measured]) -> Products:
        return OperatorProducts(problems)

    def _matvec(self, x: Array) -> Array:
        return self._forward(_own_vector(x))

    def _rmatvec(self, z: Array) -> Array:
        return self._backward(_own_vector(z))

    def _adjoint(self) -> "Operator":
        return Operator(self.shape[::-1], self._backward, self._forward)

    _transpose = _adjoint

    def dot(self, other: Any) -> Any:
        product = super().dot(other)
        if isinstance(product, LinearOperator):
            return Operator(product.shape, product.matvec, product.rmatvec)
        return product

    def __add__(self, other: Any) -> Any:
        return super().__add__(other) if isinstance(other, LinearOperator) else self._refuse()

    def __mul__(self, other: Any) -> Any:
        return self._refuse() if other is self else super().__mul__(other)

    def __truediv__(self, other: Any) -> Any:
        return self.dot(1 / other) if np.ndim(other) == 0 else self._refuse()

    def __len__(self) -> int:
        return self.shape[0]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        """Of NumPy's operations, only `z @ A` and `scale * A` need no entries."""
        if method == "__call__" and inputs[-1] is self:
            if ufunc is np.matmul:
                return self.T.dot(inputs[0].T).T
            if ufunc is np.multiply and np.ndim(inputs[0]) == 0:
                return self.dot(float(inputs[0]))
        return self._refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            self._refuse()
        raise AttributeError(f"A LinearOperator has no attribute {name!r}.")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NeedsEntries(
            "It needs the matrix's entries, and this matrix offers only A @ x and A.T @ z."
        )

    __array__ = __getitem__ = __abs__ = __pow__ = __radd__ = __rsub__ = _refuse


def _own_vector(values: Array) -> Array:
    """A contiguous float64 copy, which a product may overwrite."""
    return np.array(real_array("A vector to multiply", values), float).reshape(-1)


def subsampled_dct(rows: Array, signs: Array) -> Operator:
    """The given rows of the orthonormal DCT, with the columns' signs flipped."""
    from scipy import fft

    def forward(x: Array) -> Array:
        x *= signs
        return fft.dct(x, norm="ortho", overwrite_x=True)[rows]

    def backward(z: Array) -> Array:
        spectrum = np.zeros(signs.size)
        spectrum[rows] = z
        return signs * fft.idct(spectrum, norm="ortho", overwrite_x=True)

    return Operator((rows.size, signs.size), forward, backward, is_standard=True)
