"""Sums of outer products of parts of two matrices' rows, in vector registers. LLVM would spill them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minrisk.runtime.compiler import LANES

HEIGHT, WIDTH = 4, 3 * LANES
_FUSED = ("contract",)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first, column, length = arguments[3:]

    def address(argument: int, row: Any, place: Any, lanes: int = LANES) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        item = cgutils.get_item_pointer(context, builder, kind, array, (row, place))
        return builder.bitcast(item, ir.VectorType(ir.DoubleType(), lanes).as_pointer())

    factors = [builder.add(first, first.type(k)) for k in range(HEIGHT)]
    steps = [first.type(j) for j in range(0, WIDTH, LANES)]
    targets = [address(2, k, j) for k in factors for j in steps]
    sums = [cgutils.alloca_once_value(builder, builder.load(target, align=8)) for target in targets]
    with cgutils.for_range(builder, length) as loop:
        values = [builder.load(address(1, loop.index, builder.add(column, j)), align=8) for j in steps]
        totals = iter(sums)
        for k in factors:
            one = builder.load(address(0, loop.index, k, 1), align=8)
            factor = builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, LANES)(None))
            for value, total in zip(values, totals):
                product = builder.fmul(factor, value, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
    for target, total in zip(targets, sums):
        builder.store(builder.load(total), target, align=8)
    return context.get_dummy_value()


def _add_outer_tile(
    _context: Any, left: Any, right: Any, out: Any, first: Any, column: Any, length: Any
) -> Any:
    """out[k] += left[:length, k] @ right[:length, column : column + WIDTH], for HEIGHT of them from `first`.

    All three arrays are C-ordered float64.
    """
    return types.void(left, right, out, types.intp, types.intp, types.intp), _generate


add_outer_tile: Any = intrinsic(_add_outer_tile)
