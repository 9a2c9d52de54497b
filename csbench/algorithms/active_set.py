"""The exact LASSO on a working set of columns, at a cost that no conditioning changes."""

import numpy as np

from csbench.algorithms.blas_threads import one_blas_thread
from csbench.kernels.active_set import pivot
from csbench.kernels.arrays import Array
from csbench.linear.products import Products

_MOST_COLUMNS = 5000
_MOST_ENTRIES = 100_000_000
_MOST_STEPS_PER_COLUMN = 20  # rounding could otherwise make it cycle


def fits(rows: int, columns: int) -> bool:
    """Whether a working set of this shape takes little enough memory."""
    return columns <= _MOST_COLUMNS and rows * columns <= _MOST_ENTRIES


def cost_in_sweeps(rows: int, columns: int) -> float:
    """Roughly how many sweeps over these columns take as long as solving on them exactly."""
    gram_microseconds = rows * columns**2 / 40_000
    pivots_microseconds = min(rows, columns) * columns**2 / 6000
    return (gram_microseconds + pivots_microseconds) / (5 + rows * columns / 8000)


class ActiveSet:
    """Keeps the Gram matrix and its factor between rounds, so a round pays only for what is new."""

    def __init__(self, products: Products, k: int) -> None:
        self.products, self.k, self.rows = products, k, int(products.rows[k])
        self._forget()

    def _forget(self) -> None:
        self.columns, self.norms = np.zeros(0, np.intp), np.zeros(0)
        self.entries, self.gram = np.zeros((self.rows, 0)), np.zeros((0, 0))
        self.factor, self.order, self.size = np.zeros((0, 0)), np.zeros(0, np.intp), 0

    def include(self, columns: Array) -> None:
        is_held = np.zeros(self.products.n, bool)
        is_held[self.columns] = True
        new = columns[~is_held[columns]]
        if not fits(self.rows, self.columns.size + new.size):
            self._forget()
            new = columns
        if not new.size:
            return
        entries = self.products.columns(self.k, new)
        with one_blas_thread():
            own, across = entries.T @ entries, self.entries.T @ entries
        norms = np.sqrt(own.diagonal())
        norms[norms == 0] = 1

        old, width = self.columns.size, self.columns.size + new.size
        gram = np.empty((width, width))
        gram[:old, :old] = self.gram
        gram[old:, old:] = own / np.outer(norms, norms)
        gram[:old, old:] = across / np.outer(self.norms, norms)
        gram[old:, :old] = gram[:old, old:].T
        factor = np.zeros((width, width))
        factor[: self.size, : self.size] = self.factor[: self.size, : self.size]

        self.gram, self.factor = gram, factor
        self.entries = np.hstack([self.entries, entries]) if old else entries
        self.columns, self.norms = np.append(self.columns, new), np.append(self.norms, norms)
        self.order = np.append(self.order, np.zeros_like(new))

    def minimise(
        self, x: Array, gradient: Array, penalty: float, max_iter: int
    ) -> tuple[Array, int]:
        """The minimiser over the columns held, which cover x's support, and the steps used."""
        scaled = x[self.columns] * self.norms
        self.size, used = pivot(
            self.gram,
            penalty / self.norms,
            scaled,
            gradient[self.columns] / self.norms,
            self.factor,
            self.order,
            self.size,
            int(min(max_iter, _MOST_STEPS_PER_COLUMN * (self.columns.size + 1))),
        )
        x = np.zeros_like(x)
        x[self.columns] = scaled / self.norms
        return x, used
