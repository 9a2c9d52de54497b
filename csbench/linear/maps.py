"""What can be done with any matrix: an array, a SciPy sparse matrix or an operator.

SciPy's are slow to import, so they wait until one is met.
"""

import sys
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from csbench.errors import NotApplicable
from csbench.kernels.arrays import Array
from csbench.kernels.dense import reproducible_products
from csbench.linear.probed import OperatorProducts, SparseProducts
from csbench.linear.products import Measured, Products, back_project
from csbench.linear.protected import protected_array
from csbench.linear.stored import StoredProducts
from csbench.machine import require_memory


def is_sparse(A: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(A)


def has_entries(A: Any) -> bool:
    return isinstance(A, np.ndarray) or is_sparse(A)


def entries_of(A: Any, who: str = "It") -> Array:
    """A as an array, for an algorithm that cannot do without. An operator is never made dense."""
    if not has_entries(A):
        raise NotApplicable(f"{who} needs the matrix's entries, and A is an operator.")
    return written_out(A)


def written_out(A: Any) -> Array:
    """Any matrix as an array. Each row costs an operator a product."""
    if isinstance(A, np.ndarray):
        return A
    m, n = A.shape
    require_memory(24 * m * n, f"A {m:,} x {n:,} matrix")
    if is_sparse(A):
        return A.toarray()
    return np.array([back_project(A, 1.0 * (np.arange(m) == row)) for row in range(m)])


def size_of(A: Any) -> float:
    """About the bytes that holding it takes, with the built-ins' packed copy or their vectors."""
    m, n = A.shape
    if isinstance(A, np.ndarray):
        return 18 * m * n
    return 40 * (m + n + (A.nnz if is_sparse(A) else 0))


def products_of(problems: Sequence[Any]) -> Products:
    """For problems whose matrices are all the first rows of the tallest."""
    measured = [Measured(problem.A, problem.y) for problem in problems]
    A = measured[0].A
    if isinstance(A, np.ndarray):
        return StoredProducts(measured)
    if is_sparse(A):
        return SparseProducts(measured)
    from csbench.linear.operator import Operator

    return A.products(measured) if isinstance(A, Operator) else OperatorProducts(measured)


def first_rows(A: Any, m: int) -> Any:
    """They share A's memory. A sparse matrix gets a new shell, which a solver is free to alter."""
    if is_sparse(A):
        from scipy.sparse import csr_array

        rows, end = csr_array((m, A.shape[1])), A.indptr[m]
        rows.data, rows.indices, rows.indptr = A.data[:end], A.indices[:end], A.indptr[: m + 1]
        return rows
    if m == A.shape[0]:
        return A
    if isinstance(A, np.ndarray):
        return A[:m]
    from csbench.linear.operator import Operator

    padding = np.zeros(A.shape[0] - m)
    return Operator((m, A.shape[1]), lambda x: (A @ x)[:m], lambda z: A.T @ np.append(z, padding))


def times_each(A: Any, rows: Sequence[int], signals: Sequence[Array]) -> list[Array]:
    """Each signal times its first `rows` of A. An array is read once for them all."""
    if isinstance(A, np.ndarray):
        supports = [x.nonzero()[0] for x in signals]
        starts = np.array([0, *accumulate(support.size for support in supports)])
        values = np.concatenate([x[support] for x, support in zip(signals, supports, strict=True)])
        images = reproducible_products(A, np.array(rows), starts, np.concatenate(supports), values)
    else:
        images = [A @ x for x in signals]
    return [image[:m] for image, m in zip(images, rows, strict=True)]


def composed(A: Any, basis: Any) -> Any:
    """A times a square operator. An array stays an array."""
    if isinstance(A, np.ndarray):

        def fill(product: Array) -> None:
            for row, own in zip(A, product, strict=True):
                own[:] = basis.rmatvec(row)

        return protected_array(A.shape, fill)
    from csbench.linear.operator import Operator

    return Operator(A.shape, lambda x: A @ (basis @ x), lambda z: basis.rmatvec(back_project(A, z)))


def scrambled(A: Any, rng: np.random.Generator) -> Any:
    """A matrix that is held as A is and costs as much, and that no solver can take for A."""
    m, n = A.shape
    order, left, right = rng.permutation(n), rng.uniform(0.5, 1.5, m), rng.choice([-1.0, 1.0], n)
    if isinstance(A, np.ndarray):
        mixed = A[np.ix_(rng.permutation(m), order)]
        mixed *= left[:, None]
        mixed *= right
        return mixed
    if is_sparse(A):
        return A[rng.permutation(m)][:, order].multiply(left[:, None]).multiply(right)
    from csbench.linear.operator import Operator

    back = np.argsort(order)
    return Operator(
        A.shape,
        lambda x: left * (A @ (right * x)[order]),
        lambda z: right * (A.T @ (left * z))[back],
    )
