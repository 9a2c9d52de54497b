"""Products with an array, through a packed copy whose rounding stays within what is allowed."""

from collections.abc import Sequence

import numpy as np

from csbench.algorithms.products.base import BOTH, PlainSweeper, Products, Sweeper
from csbench.kernels import dense, sweep
from csbench.kernels.arrays import Array, aligned_zeros
from csbench.machine import require_memory
from csbench.model.problem import Problem

_ENTRIES_PER_MICROSECOND = 8000
_LEAST_PEAK = {np.dtype(kind): 1e-8 * np.sqrt(np.finfo(kind).tiny) for kind in (np.float32, float)}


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


class StoredProducts(Products):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        m, n = self.A.shape
        work = m * n / _ENTRIES_PER_MICROSECOND
        bounds = np.array(sorted({*self._bounds(m), *self.heights.tolist()}))
        moments = np.zeros((bounds.size - 1, 2, n))
        peak = np.zeros((bounds.size - 1, n), self.A.dtype)
        dense.column_statistics(self.A, bounds, moments, peak, microseconds=work)
        totals = np.array(
            [moments[:stop].sum(axis=0) for stop in bounds.searchsorted(self.heights)]
        )
        self.energy = totals[:, 1].copy()
        self.mean_energy = np.square(totals[:, 0]).sum(axis=1) / self.heights
        per_unit = sweep.ENTRY_RANGE / peak.max(axis=0, initial=_LEAST_PEAK[peak.dtype])
        self.units, self.packed = 1 / per_unit.astype(float), _padded(m, n)
        sweep.pack(self.A, per_unit, self.packed, microseconds=work)

    def _bounds(self, rows: int) -> list[int]:
        shares = _shares(rows, self.n)
        return [share * rows // shares for share in range(shares + 1)]

    def sweeper(self) -> Sweeper:
        scales = np.abs(self.y).max(axis=1)
        return _PackedSweeper(self.packed, self.units, self.rows, self.y.copy(), scales, self)

    def restricted(self, k: int, columns: Array, scale: float, exact: bool) -> Sweeper:
        rows, y = self.rows[k : k + 1], np.zeros((1, self.rows[k]))
        if exact:
            return PlainSweeper([self.matrices[k][:, columns].astype(float, copy=False)], y)
        packed = _padded(y.size, columns.size)
        work = 4 * packed.size / _ENTRIES_PER_MICROSECOND
        sweep.take_columns(self.packed, columns, packed, microseconds=work)
        return _PackedSweeper(packed, self.units[columns], rows, y, np.array([scale]), self)

    def residual_and_gradient(self, k: int, x: Array, gradient: bool = True) -> tuple[Array, Array]:
        bounds, residual = np.array(self._bounds(int(self.rows[k]))), np.empty(self.rows[k])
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
        source: StoredProducts,
    ) -> None:
        count, width = rows.size, packed.shape[1]
        self.packed, self.units, self.rows, self.residual = packed, units, rows, y
        self.source, self.z_units = source, np.where(scales > 0, scales, 1.0)
        self.anchor, self.seen = np.zeros((2, count, units.size))
        self.steps = aligned_zeros((count, width), np.int16)
        self.step_units, self.drift = np.zeros((2, count))
        shares = _shares(len(packed), width, most=8 if count <= 8 else 4)
        self.shares = aligned_zeros((shares, count, width), np.float32)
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
