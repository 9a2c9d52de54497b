"""Users' matrices, checked and put in the forms that algorithms are given."""

from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.finite import real_array, require_finite
from csbench.kernels.arrays import Array, read_only
from csbench.linear.maps import is_sparse
from csbench.linear.protected import protected_copy
from csbench.machine import require_memory

_LARGEST_DENSIFIED = 2**26  # entries of a sparse matrix
_ADJOINT_TOLERANCE = 1e-4  # which a float32 operator meets


def for_one_problem(A: Any) -> Any:
    """A read-only, C-ordered float array, or else a sparse matrix or an operator."""
    if is_sparse(A):
        A = _sparse("A", A)
        if A.shape[0] * A.shape[1] > _LARGEST_DENSIFIED:
            return A
        A = A.toarray()
    if hasattr(A, "matvec"):
        return _operator("A", A)
    array = _array("A", A)
    dtype = np.dtype(np.float32 if array.dtype == np.float32 else float)
    if array.dtype != dtype or not array.flags.c_contiguous:
        require_memory(array.size * dtype.itemsize, "A {} x {} matrix".format(*array.shape))
    array = np.ascontiguousarray(array, dtype)
    require_finite("A", array)
    return read_only(array)


def for_sharing(name: str, A: Any) -> Any:
    """A matrix that many solves can use, since none can alter it. It is held as it came."""
    if is_sparse(A):
        A = _sparse(name, A)
        A.data, A.indices, A.indptr = map(protected_copy, (A.data, A.indices, A.indptr))
        return A
    if not hasattr(A, "matvec"):
        array = _array(name, A)
        require_memory(8 * array.size, "A {} x {} matrix".format(*array.shape))
        require_finite(name, array)
        return protected_copy(array, float)
    from csbench.linear.operator import Operator

    own = _operator(name, A)
    # An operator may answer in a buffer that it uses again.
    shared = Operator(
        own.shape,
        lambda x: np.array(own.matvec(x), float),
        lambda z: np.array(own.rmatvec(z), float),
    )
    require_adjoint(name, own)
    return shared


def _array(name: str, value: Any) -> Array:
    array = real_array(name, value)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must be an M x N matrix, not an array of shape {array.shape}.")
    return array


def _sparse(name: str, value: Any) -> Any:
    from scipy.sparse import csr_array

    if value.ndim != 2:
        raise InputError(f"{name} must be an M x N matrix, not an array of shape {value.shape}.")
    A = csr_array(value, copy=True)
    require_finite(f"The list of non-zeros in {name}", real_array(name, A.data))
    A = A.astype(float)
    A.sum_duplicates()
    return A


def _operator(name: str, value: Any) -> Any:
    from scipy.sparse.linalg import aslinearoperator

    operator = aslinearoperator(value)
    real_array(name, np.zeros(0, operator.dtype))
    return operator


def require_adjoint(name: str, A: Any) -> None:
    """`z . (A x)` must equal `(A^T z) . x`. With `z = A x`, a wrong scale shows at any size."""
    rng = np.random.default_rng(0)
    x, z = rng.standard_normal(A.shape[1]), rng.standard_normal(A.shape[0])
    image = _product(name, "matvec", A, x)
    for probe in (image, z):
        back = _product(name, "rmatvec", A, probe)
        forwards, backwards = float(probe @ image), float(back @ x)
        usual_size = np.max(
            [abs(forwards), np.linalg.norm(probe * image), np.linalg.norm(back * x)]
        )
        if abs(forwards - backwards) > _ADJOINT_TOLERANCE * usual_size:
            raise InputError(
                f"{name} fails the adjoint test: z . (A x) is {forwards:.6g}, but (A^T z) . x is "
                f"{backwards:.6g}. Its rmatvec must be the exact transpose of a linear matvec, "
                "scale and edges included."
            )


def _product(name: str, method: str, A: Any, vector: Array) -> Array:
    try:
        answer = getattr(A, method)(vector.copy())
    except NotImplementedError:
        raise InputError(f"{name} has no {method}: its transpose is needed too.") from None
    answer = np.array(real_array(f"What {method} returns in {name}", answer), float).ravel()
    require_finite(f"What {method} returns in {name}", answer)
    return answer
