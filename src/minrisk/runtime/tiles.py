"""Turning 8 rows by 8 columns over in vector registers, which LLVM does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_item_pointer, int32_t
from numba.extending import intrinsic

SIDE = 8


def _lanes(numbers: list[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(int32_t, SIDE), numbers)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    doubles, (first, column) = ir.VectorType(ir.DoubleType(), SIDE), arguments[-2:]

    def address(argument: int, *index: Any) -> Any:
        kind = signature.args[argument]
        return get_item_pointer(
            context, builder, kind, context.make_array(kind)(context, builder, arguments[argument]), index
        )

    def vector_of(argument: int) -> Any:
        return ir.VectorType(context.get_data_type(signature.args[argument].dtype), SIDE)

    def load(argument: int, *index: Any) -> Any:
        kind = vector_of(argument)
        vector = builder.load(builder.bitcast(address(argument, *index), kind.as_pointer()), align=1)
        return vector if kind == doubles else builder.fpext(vector, doubles)

    def plus(index: Any, step: int) -> Any:
        return builder.add(index, index.type(step))

    rows = [builder.load(address(1, plus(first, step))) for step in range(SIDE)]
    centres, scales = load(2, column), load(3, first)
    tile = [builder.fsub(load(0, row, column), centres) for row in rows]
    for bit in (1, 2, 4):  # Swap each bit of the row's number with that of the lane's.
        low = _lanes([SIDE + lane - bit if lane & bit else lane for lane in range(SIDE)])
        high = _lanes([SIDE + lane if lane & bit else lane + bit for lane in range(SIDE)])
        tile = [
            builder.shuffle_vector(tile[k & ~bit], tile[k | bit], high if k & bit else low)
            for k in range(SIDE)
        ]
    for step, vector in enumerate(tile):
        target = builder.bitcast(address(4, plus(column, step), first), vector_of(4).as_pointer())
        scaled = builder.fmul(vector, scales)
        builder.store(
            scaled if vector_of(4) == doubles else builder.fptrunc(scaled, vector_of(4)), target, align=1
        )
    return context.get_dummy_value()


def _turn_tile(
    _context: Any, matrix: Any, rows: Any, centres: Any, scales: Any, out: Any, first: Any, column: Any
) -> Any:
    """out[j, i] = (matrix[rows[i], j] - centres[j]) * scales[i], for 8 of each from `first` and `column`.

    Every array is contiguous along its last axis, and `centres` and `scales` hold float64.
    """
    return types.void(matrix, rows, centres, scales, out, types.intp, types.intp), _generate


turn_tile: Any = intrinsic(_turn_tile)
