"""Products with the matrix that a batch of problems shares, whether it is stored or an operator.

Iterative algorithms need two things: a fast sweep, whose rounding stays within what they
allow, and an exact residual and gradient.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from csbench.errors import InputError
from csbench.kernels import dense, sweep
from csbench.kernels.arrays import Array, aligned_zeros
from csbench.machine import require_memory
from csbench.model.problem import Problem

_ENTRIES_PER_MICROSECOND = 8000
_PROBED_ENTRIES = 30_000  # enough to know an operator's scale to 1%
_MOST_PROBES = 64


class Sweeper(ABC):
    """Residuals and back-projections for a batch. Problem k has the first `rows[k]` rows."""

    @abstractmethod
    def sweep(self, x: Array, z: Array, live: Array, out: Array, allowance: Array | None) -> None:
        """For each live problem, add `y - A x` to z, and write `A^T z` to `out`.

        `live` is in order of decreasing rows. `allowance` is the variance that rounding may add
        to each measurement; None accepts any.
        """


class Products(ABC):
    """A batch's matrix. `energy[band[k]]` holds the squared column norms for problem k."""

    energy: Array

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.rows = np.array([problem.m for problem in problems])
        self.heights = np.array(sorted({problem.m for problem in problems}))
        self.band = self.heights.searchsorted(self.rows)
        self.tallest_first = np.argsort(-self.rows, kind="stable")
        self.matrices = [problem.A for problem in problems]
        self.A = self.matrices[self.tallest_first[0]]
        self.n = self.A.shape[1]
        self.y = np.zeros((len(problems), self.A.shape[0]))
        for k, problem in enumerate(problems):
            self.y[k, : problem.m] = problem.y

    @abstractmethod
    def sweeper(self) -> Sweeper:
        """A sweeper for all the problems."""

    @abstractmethod
    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        """A sweeper for some columns of problem k's matrix, with y = 0 and z near `scale`."""

    @abstractmethod
    def residual_and_gradient(self, k: int, x: Array) -> tuple[Array, Array]:
        """`r = y - A x` and `A^T r` for problem k, in full precision."""


def products_of(problems: Sequence[Problem]) -> Products:
    stored = isinstance(problems[0].A, np.ndarray)
    return _StoredProducts(problems) if stored else _OperatorProducts(problems)


def _shares(rows: int, columns: int, most: int = 8) -> int:
    """How many parts a pass is cut into. It depends on the shape alone, so results do too."""
    return most if rows * columns >= 2**18 and rows >= 8 * most else 1


def _padded(rows: int, columns: int) -> Array:
    strips = -(-columns // sweep.STRIP)
    # An odd number of cache lines per row spreads a block's rows over the whole cache.
    strips += (2 - strips) % 4 if strips > 16 else 0
    shape = -(-rows // sweep.BLOCK) * sweep.BLOCK, strips * sweep.STRIP
    require_memory(2 * shape[0] * shape[1], f"A working copy of the {rows} x {columns} matrix")
    return aligned_zeros(shape, np.int16)


class _StoredProducts(Products):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        m, n = self.A.shape
        work = m * n / _ENTRIES_PER_MICROSECOND
        bounds = np.array(sorted({*self._bounds(m).tolist(), *self.heights.tolist()}))
        energy, peak = np.zeros((bounds.size - 1, n)), np.zeros((bounds.size - 1, n), self.A.dtype)
        dense.column_statistics(self.A, bounds, energy, peak, microseconds=work)
        self.energy = np.array(
            [energy[:bands].sum(axis=0) for bands in bounds.searchsorted(self.heights)]
        )
        least = np.sqrt(np.finfo(peak.dtype).tiny) * 1e-8  # stands in for a zero column's peak
        per_unit = sweep.ENTRY_RANGE / np.maximum(peak.max(axis=0), least)
        self.units, self.packed = 1 / per_unit.astype(float), _padded(m, n)
        sweep.pack(self.A, per_unit, self.packed, microseconds=work)

    def _bounds(self, rows: int) -> Array:
        shares = _shares(rows, self.n)
        return np.arange(shares + 1) * rows // shares

    def sweeper(self) -> Sweeper:
        scales = np.abs(self.y).max(axis=1)
        return _PackedSweeper(self.packed, self.units, self.rows, self.y.copy(), scales, self)

    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        rows, y = self.rows[k : k + 1], np.zeros((1, self.rows[k]))
        if exact:
            return _PlainSweeper([self.matrices[k][:, columns].astype(float, copy=False)], y)
        packed = _padded(y.size, columns.size)
        work = 4 * packed.size / _ENTRIES_PER_MICROSECOND
        sweep.take_columns(self.packed, columns, packed, microseconds=work)
        return _PackedSweeper(packed, self.units[columns], rows, y, np.array([scale]), self)

    def residual_and_gradient(self, k: int, x: Array, gradient: bool = True) -> tuple[Array, Array]:
        bounds, residual = self._bounds(self.rows[k]), np.empty(self.rows[k])
        parts = np.zeros((bounds.size - 1, self.n if gradient else 0))
        work = 2 * residual.size * self.n / _ENTRIES_PER_MICROSECOND
        dense.residual_and_gradient(
            self.A, bounds, x, self.y[k], residual, parts, microseconds=work
        )
        return residual, parts.sum(axis=0)


class _PackedSweeper(Sweeper):
    """Keeps each residual up to date from the change in x, with the packed matrix.

    The packed matrix errs only on the distance that x has moved from its anchor. Before that would
    show, the residual is computed exactly and x becomes the new anchor. Any precision is in reach.
    """

    def __init__(
        self,
        packed: Array,
        units: Array,
        rows: Array,
        y: Array,
        scales: Array,
        source: _StoredProducts,
    ) -> None:
        count, width = rows.size, packed.shape[1]
        self.packed, self.units, self.rows, self.residual = packed, units, rows, y
        self.source, self.z_units = source, np.where(scales > 0, scales, 1.0)
        self.anchor, self.seen = np.zeros((2, count, units.size))
        self.steps = aligned_zeros((count, width), np.int16)
        self.step_units, self.drift = np.zeros((2, count))
        shares = _shares(len(packed), width, most=8 if count <= 8 else 4)
        self.shares = aligned_zeros((shares, count, width), np.float32)

    def sweep(self, x: Array, z: Array, live: Array, out: Array, allowance: Array | None) -> None:
        vector_work = 0.002 * self.units.size * (live.size - 1)
        rounding = self.anchor, self.seen, self.steps, self.step_units, self.drift
        sweep.round_steps(x, self.units, live, *rounding, microseconds=vector_work)
        for k in live.tolist():
            if allowance is not None and self.drift[k] > allowance[k]:
                exact, _ = self.source.residual_and_gradient(k, x[k], gradient=False)
                self.residual[k, : exact.size] = exact
                self.anchor[k] = self.seen[k] = x[k]
                self.step_units[k] = 0
        sweep.sweep(
            *(self.packed, self.rows, live, self.steps, self.step_units),
            *(self.residual, z, self.z_units, self.shares),
            microseconds=self.packed.size * live.size / _ENTRIES_PER_MICROSECOND,
        )
        sweep.add_shares(self.shares, self.units, self.z_units, live, out, microseconds=vector_work)


class _OperatorProducts(Products):
    """An operator's columns are taken to be of one norm, measured on random vectors."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        count = min(-(-_PROBED_ENTRIES // self.heights[0]), _MOST_PROBES)
        rng = np.random.default_rng(0)
        images = np.array([self.A @ rng.choice([-1.0, 1.0], self.n) for _ in range(count)], float)
        if not np.isfinite(images).all():
            raise InputError("The operator A returned a NaN or infinite value.")
        totals = np.cumsum((images**2).mean(axis=0))[self.heights - 1]
        self.energy = np.repeat(totals[:, None] / self.n, self.n, axis=1)

    def sweeper(self) -> Sweeper:
        return _PlainSweeper(self.matrices, self.y)

    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        return _PlainSweeper([self.matrices[k]], np.zeros((1, self.rows[k])), columns)

    def residual_and_gradient(self, k: int, x: Array) -> tuple[Array, Array]:
        residual = self.y[k, : self.rows[k]] - self.matrices[k] @ x
        return residual, back_project(self.matrices[k], residual)


def back_project(A: Any, z: Array) -> Array:
    try:
        return np.asarray(A.T @ z, float)
    except NotImplementedError:
        raise InputError("The operator A has no rmatvec: its transpose is needed too.") from None


class _PlainSweeper(Sweeper):
    """Two products per problem, at the matrix's own precision, on all columns or on some."""

    def __init__(self, matrices: Sequence[Any], y: Array, columns: Any = slice(None)) -> None:
        self.matrices, self.y, self.columns = matrices, y, columns

    def sweep(self, x: Array, z: Array, live: Array, out: Array, allowance: Array | None) -> None:
        for k in live:
            A = self.matrices[k]
            m, whole = A.shape[0], np.zeros(A.shape[1])
            whole[self.columns] = x[k]
            z[k, :m] += self.y[k, :m] - A @ whole
            out[k] = back_project(A, z[k, :m])[self.columns]
