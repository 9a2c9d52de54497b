"""Products with an array, through a packed copy whose rounding stays within what is allowed."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from csbench.kernels import dense, sweep
from csbench.kernels.arrays import Array, aligned, read_only
from csbench.linear.products import BOTH, PlainSweeper, Products, Sweeper
from csbench.machine import require_memory

_ENTRIES_PER_MICROSECOND = 8000
_LEAST_TO_SHARE = 8  # problems
_WORTH_PACKING = 40_000  # entries
_LEAST_PEAK = {np.dtype(kind): 1e-8 * np.sqrt(np.finfo(kind).tiny) for kind in (np.float32, float)}


def _shares(rows: int, columns: int, most: int = 8) -> int:
    """How many parts a pass is cut into. It depends on the shape alone, so results do too."""
    if rows * columns < 2**18 or rows < 8 * most:
        return 1
    return most if rows * columns >= 2**22 else 2


def _bounds(rows: int, columns: int) -> list[int]:
    shares = _shares(rows, columns)
    return [share * rows // shares for share in range(shares + 1)]


def residual_and_gradient(
    A: Array, x: Array, y: Array, gradient: bool = True
) -> tuple[Array, Array]:
    """`r = y - A x` and `A^T r`, on as many rows as y has, in one pass."""
    bounds, residual = np.array(_bounds(y.size, x.size)), np.zeros(y.size)
    parts = np.zeros((bounds.size - 1, x.size if gradient else 0))
    work = 2 * y.size * x.size / _ENTRIES_PER_MICROSECOND
    dense.residual_and_gradient(A, bounds, x, y, residual, parts, microseconds=work)
    return residual, parts.sum(axis=0)


def _padded(rows: int, columns: int) -> Array:
    lines = -(-columns // sweep.LINE)
    # An odd number of cache lines per row spreads a block's rows over the whole cache.
    lines |= lines > 8
    shape = -(-rows // sweep.BLOCK) * sweep.BLOCK, lines * sweep.LINE
    require_memory(2 * shape[0] * shape[1], f"A working copy of the {rows} x {columns} matrix")
    return aligned(shape, np.int16, np.empty)


class StoredProducts(Products):
    def _measure(self) -> None:
        m, n = self.A.shape
        bounds = np.array(sorted({*_bounds(m, n), *self.heights.tolist()}))
        self.energy = np.empty((self.heights.size, n))
        self.mean_energy = np.empty(self.heights.size)
        bands, self._peak = np.zeros((bounds.size - 1, 3, n)), np.empty(n)
        dense.column_statistics(
            self.A, bounds, bands, microseconds=m * n / _ENTRIES_PER_MICROSECOND
        )
        dense.add_bands(bands, bounds, self.heights, self.energy, self.mean_energy, self._peak)

    @property
    def is_packed(self) -> bool:
        return self.A.size >= _WORTH_PACKING

    def has_outliers(self) -> bool:
        """Whether the columns' largest entries stand further out than Gaussian ones would."""
        m = len(self.A)
        shares = self._peak**2 / (self.energy[-1] + 1e-300)
        return bool(m * shares.sum() / self.n > 2 * math.log(m) + 3)

    @cached_property
    def _packed(self) -> tuple[Array, Array]:
        """The integers, and what one of them is worth in each column."""
        peak = np.maximum(self._peak, _LEAST_PEAK[self.A.dtype])
        per_unit, packed = (sweep.ENTRY_RANGE / peak).astype(self.A.dtype), _padded(*self.A.shape)
        sweep.pack(self.A, per_unit, packed, microseconds=self.A.size / _ENTRIES_PER_MICROSECOND)
        return packed, np.reciprocal(per_unit, dtype=float)

    def sweeper(self) -> Sweeper:
        if not self.is_packed:
            return _DirectSweeper(self.A, self.rows, self.y)
        scales = np.abs(self.y).max(axis=1)
        return _PackedSweeper(*self._packed, self.rows, self.y.copy(), scales, self)

    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        rows, y = self.rows[k : k + 1], np.zeros((1, self.rows[k]))
        if exact or self.A.size < _WORTH_PACKING:
            return _DirectSweeper(read_only(self.matrices[k].take(columns, axis=1)), rows, y)
        packed = _padded(y.size, columns.size)
        work = 4 * packed.size / _ENTRIES_PER_MICROSECOND
        sweep.take_columns(self._packed[0], columns, packed, microseconds=work)
        return _PackedSweeper(packed, self._packed[1][columns], rows, y, np.array([scale]), self)

    def residual_and_gradient(self, k: int, x: Array, gradient: bool = True) -> tuple[Array, Array]:
        return residual_and_gradient(self.A, x, self.y[k, : self.rows[k]], gradient)

    def shares_a_pass(self, count: int) -> bool:
        return count >= _LEAST_TO_SHARE and self.A.dtype == float

    def in_one_pass(self, problems: Sequence[int], x: Array) -> list[tuple[Array, Array]]:
        rows = self.rows[problems]
        A = self.A[: rows.max()]
        residuals = self.y[problems, : len(A)] - x @ A.T
        residuals[np.arange(len(A)) >= rows[:, None]] = 0
        gradients = residuals @ A
        return [(residuals[i, :m], gradients[i]) for i, m in enumerate(rows.tolist())]


class _DirectSweeper(Sweeper):
    """In full precision, and with nothing to set up."""

    def __init__(self, A: Array, rows: Array, y: Array) -> None:
        self.A, self.rows, self.y = A, rows, y

    @cached_property
    def _by_halves(self) -> Sweeper:
        return PlainSweeper([self.A[:rows] for rows in self.rows], self.y)

    def sweep(
        self, x: Array, z: Array, live: Array, out: Array, allowance: Array, halves: int = BOTH
    ) -> None:
        if halves == BOTH:
            dense.sweep(self.A, self.rows, live, x, self.y, z, out)
        else:
            self._by_halves.sweep(x, z, live, out, allowance, halves)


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
        source: StoredProducts,
    ) -> None:
        count, width = rows.size, packed.shape[1]
        self.packed, self.units, self.rows, self.residual = packed, units, rows, y
        self.source, self.z_units = source, np.where(scales > 0, scales, 1.0)
        self.anchor, self.seen = np.zeros((2, count, units.size))
        self.steps = aligned((count, width), np.int16)
        self.step_units, self.drift = np.zeros((2, count))
        shares = _shares(len(packed), width, most=8 if count <= 8 else 4)
        self.shares = aligned((shares, count, width), np.float32)
        vector_work = 0.002 * units.size * (count - 1)
        self._round_steps = sweep.round_steps.sized(vector_work)
        self._sweep = sweep.sweep.sized(packed.size * count / _ENTRIES_PER_MICROSECOND)
        self._add_shares = sweep.add_shares.sized(vector_work)

    def sweep(
        self, x: Array, z: Array, live: Array, out: Array, allowance: Array, halves: int = BOTH
    ) -> None:
        if halves & sweep.FORWARD:
            rounding = self.anchor, self.seen, self.steps, self.step_units, self.drift
            self._round_steps(x, self.units, live, *rounding)
            for k in live.tolist():
                if self.drift[k] > allowance[k, 0]:
                    exact, _ = self.source.residual_and_gradient(k, x[k], gradient=False)
                    self.residual[k, : exact.size] = exact
                    self.anchor[k] = self.seen[k] = x[k]
                    self.step_units[k] = 0
        forwards = self.steps, self.step_units, self.residual
        self._sweep(self.packed, self.rows, live, *forwards, z, self.z_units, self.shares, halves)
        if halves & sweep.BACKWARD:
            self._add_shares(self.shares, self.units, self.z_units, live, out)
