"""One block step of a Cholesky factorisation, for blocks too small for LAPACK to be quick.

All matrices are ranges of rows in one `work` array, so that no step creates a view.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from csbench.kernels.arrays import Array, aligned
from csbench.kernels.jit import HAS_AVX512, helper, inline_helper
from csbench.machine import require_memory

TILE_ROWS = 4
_LANES = 8 if HAS_AVX512 else 4
_WIDE = (4 if HAS_AVX512 else 3) * _LANES


def _tile(columns: int) -> Any:
    """`subtract_products` on 4 rows by this many columns, with all sums in registers."""
    lanes = min(columns, _LANES)

    @intrinsic
    def subtract(
        typing: Any, work: Any, out: Any, source: Any, left: Any, right: Any, depth: Any
    ) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            out, source, left, right, depth = arguments[1:]
            width = builder.extract_value(array.shape, 1)
            kind = ir.VectorType(ir.DoubleType(), lanes)

            def at(start: Any, row: Any, column: int, pointee: Any = kind) -> Any:
                row = width.type(row) if isinstance(row, int) else row
                offset = builder.add(
                    builder.add(start, builder.mul(row, width)), width.type(column)
                )
                return builder.bitcast(builder.gep(array.data, [offset]), pointee.as_pointer())

            places = [(i, j) for i in range(TILE_ROWS) for j in range(0, columns, lanes)]
            sums = {
                place: cgutils.alloca_once_value(builder, builder.load(at(source, *place), align=8))
                for place in places
            }
            with cgutils.for_range(builder, depth) as loop:
                for i, j in places:
                    scalar = builder.load(at(left, loop.index, i, ir.DoubleType()))
                    vector = builder.insert_element(kind(None), scalar, ir.IntType(32)(0))
                    everywhere = ir.VectorType(ir.IntType(32), lanes)(None)
                    product = builder.fmul(
                        builder.shuffle_vector(vector, vector, everywhere),
                        builder.load(at(right, loop.index, j), align=8),
                        flags=["contract"],
                    )
                    total = builder.fsub(builder.load(sums[i, j]), product, flags=["contract"])
                    builder.store(total, sums[i, j])
            for place in places:
                builder.store(builder.load(sums[place]), at(out, *place), align=8)
            return context.get_dummy_value()

        return types.none(work, *[types.intp] * 5), build

    return subtract


_wide_tile, _medium_tile, _narrow_tile = _tile(_WIDE), _tile(8), _tile(4)


@inline_helper
def subtract_products(
    work: Array, out: int, source: int, factor: int, depth: int, i: int, rows: int, stop: int
) -> None:
    """Rows `i` to `i + rows` of `source - F^T F`, from the diagonal to column `stop`.

    F is `depth` rows from row `factor`. `out` and `source` are the rows where row i stands.
    """
    width, j = work.shape[1], i
    if rows == TILE_ROWS:
        to, start, top = out * width, source * width, factor * width
        if j % 8 == 4 and j + 4 <= stop:  # so that no load straddles two cache lines
            _narrow_tile(work, to + j, start + j, top + i, top + j, depth)
            j += 4
        while j + _WIDE <= stop:
            _wide_tile(work, to + j, start + j, top + i, top + j, depth)
            j += _WIDE
        while j + 8 <= stop:
            _medium_tile(work, to + j, start + j, top + i, top + j, depth)
            j += 8
        if j + 4 <= stop:
            _narrow_tile(work, to + j, start + j, top + i, top + j, depth)
            j += 4
    for column in range(np.uintp(j), np.uintp(stop)):
        for row in range(rows):
            total = work[np.uintp(source + row), column]
            for k in range(np.uintp(factor), np.uintp(factor + depth)):
                total -= work[k, np.uintp(i + row)] * work[k, column]
            work[np.uintp(out + row), column] = total


@helper
def factor_rows(work: Array, factor: int, matrix: int, start: int, length: int, stop: int) -> None:
    """The upper Cholesky factor's rows for the block at `start`, up to column `stop`.

    The matrix is the identity plus a Gram matrix, so no pivot is below 1.
    """
    for first in range(0, length, TILE_ROWS):
        rows, i = min(TILE_ROWS, length - first), start + first
        subtract_products(work, factor + first, matrix + i, factor, first, i, rows, stop)
        for row in range(rows):
            own, diagonal = np.uintp(factor + first + row), np.uintp(i + row)
            for above in range(np.uintp(factor + first), own):
                weight = work[above, diagonal]
                for j in range(np.uintp(i), np.uintp(stop)):
                    work[own, j] -= weight * work[above, j]
            pivot = np.sqrt(max(work[own, diagonal], 1.0))
            for j in range(np.uintp(i), np.uintp(stop)):
                work[own, j] *= 1 / pivot
            work[own, diagonal] = pivot


@helper
def schur_complement(
    work: Array, out: int, matrix: int, factor: int, length: int, start: int, stop: int
) -> None:
    """The upper triangle of `matrix - F^T F` between `start` and `stop`, for F of `length` rows."""
    for i in range(start, stop, TILE_ROWS):
        rows = min(TILE_ROWS, stop - i)
        subtract_products(work, out + i, matrix + i, factor, length, i, rows, stop)


def work_space(rows: int, columns: int) -> Array:
    """Zeros with an odd number of cache lines per row, so that a column spreads over the cache."""
    require_memory(8 * rows * columns, "exact-mmse's work space")
    return aligned((rows, columns + (8 - columns) % 16), float)
