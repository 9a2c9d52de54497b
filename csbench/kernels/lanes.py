"""SIMD operations on 16-bit integers, which Numba's vectoriser does not find by itself.

A `lanes` value is one register: `ENTRIES` 16-bit entries, or half as many 32-bit sums. Offsets
count array elements from the start of a contiguous array and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from csbench.kernels.jit import HAS_AVX2, HAS_AVX512

ENTRIES = 32 if HAS_AVX512 else 16
_INSTRUCTION = "llvm.x86.avx512.pmaddw.d.512" if HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
_COUNT = ENTRIES // 2
_I32 = ir.IntType(32)
_SUMS = ir.VectorType(_I32, _COUNT)
_ENTRIES = ir.VectorType(ir.IntType(16), ENTRIES)
_FLOATS = ir.VectorType(ir.FloatType(), _COUNT)
_EIGHT_FLOATS = ir.VectorType(ir.FloatType(), 8)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _SUMS)


lanes = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """A pointer to `kind` at `array[offset]`, the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(list(order)))


def _fours(count: int) -> list[list[int]]:
    """The indices below `count`, dealt to two hands four at a time."""
    return [[j for j in range(count) if j // 4 % 2 == hand] for hand in (0, 1)]


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, _COUNT)(None), value, _I32(0))
    return _shuffle(builder, vector, vector, [0] * _COUNT)


@intrinsic
def zeros(typing: Any) -> Any:
    """Sums of nothing."""
    return lanes(), lambda *_: _SUMS(None)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Consecutive entries."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _SUMS), align=2)

    return lanes(array, types.intp), build


@intrinsic
def repeat_pair(typing: Any, array: Any, offset: Any) -> Any:
    """Two consecutive entries, over and over."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = builder.load(_address(context, builder, signature, arguments, _I32), align=2)
        return _splat(builder, pair)

    return lanes(array, types.intp), build


@intrinsic
def multiply_add(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """`sums[i] + a[2i] b[2i] + a[2i + 1] b[2i + 1]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = [builder.bitcast(value, _ENTRIES) for value in arguments[1:]]
        if HAS_AVX2:
            kind = ir.FunctionType(_SUMS, [_ENTRIES, _ENTRIES])
            instruction = cgutils.get_or_insert_function(builder.module, kind, _INSTRUCTION)
            return builder.add(arguments[0], builder.call(instruction, factors))
        products = builder.mul(*(builder.sext(f, ir.VectorType(_I32, ENTRIES)) for f in factors))
        even, odd = (_shuffle(builder, products, products, range(i, ENTRIES, 2)) for i in (0, 1))
        return builder.add(arguments[0], builder.add(even, odd))

    return lanes(lanes, lanes, lanes), build


@intrinsic
def interleave(typing: Any, array: Any, a: Any, b: Any) -> Any:
    """The pairs `(array[a + j], array[b + j])`: for j in 0-3, 8-11 and so on, then for the rest.

    That order costs one instruction on x86. `add_scaled` undoes it.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [
            builder.load(
                _address(context, builder, signature, (arguments[0], at), _ENTRIES), align=2
            )
            for at in arguments[1:]
        ]
        halves = []
        for columns in _fours(ENTRIES):
            order = [j + ENTRIES * row for j in columns for row in (0, 1)]
            halves.append(builder.bitcast(_shuffle(builder, rows[0], rows[1], order), _SUMS))
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(lanes, 2)(array, types.intp, types.intp), build


@intrinsic
def add_scaled(typing: Any, out: Any, offset: Any, scale: Any, sums: Any) -> Any:
    """Add `scale` times the sums, in the order of `interleave`, to a float32 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments, _FLOATS)
        scales = _splat(builder, arguments[2])
        first, second = cgutils.unpack_tuple(builder, arguments[3])
        columns = [column for hand in _fours(ENTRIES) for column in hand]
        for half in (0, 1):
            order = [columns.index(half * _COUNT + j) for j in range(_COUNT)]
            values = builder.sitofp(_shuffle(builder, first, second, order), _FLOATS)
            target = builder.gep(start, [_I32(half)])
            term = builder.fmul(values, scales, flags=["contract"])
            updated = builder.fadd(builder.load(target, align=4), term, flags=["contract"])
            builder.store(updated, target, align=4)
        return context.get_dummy_value()

    return types.none(out, types.intp, types.float32, types.UniTuple(lanes, 2)), build


@intrinsic
def add_totals(typing: Any, out: Any, offset: Any, sums: Any) -> Any:
    """Add the total of each of eight `lanes` to eight consecutive elements of a float32 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[2])
        if _COUNT > 8:
            halves = range(8), range(8, 16)
            values = [builder.add(*(_shuffle(builder, v, v, h) for h in halves)) for v in values]
        values = [builder.sitofp(value, _EIGHT_FLOATS) for value in values]
        within_halves = ((0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15))
        for orders in (within_halves, within_halves, _fours(16)):
            values = [
                builder.fadd(*(_shuffle(builder, a, b, order) for order in orders))
                for a, b in zip(values[::2], values[1::2], strict=True)
            ]
        target = _address(context, builder, signature, arguments, _EIGHT_FLOATS)
        builder.store(builder.fadd(builder.load(target, align=4), values[0]), target, align=4)
        return context.get_dummy_value()

    return types.none(out, types.intp, types.UniTuple(lanes, 8)), build
