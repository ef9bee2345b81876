"""Dot products of a few rows with four others, summed in vector registers. LLVM would spill them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minrisk.runtime.compiler import HAS_FEW_REGISTERS, LANES

HEIGHT, WIDTH = 3 if HAS_FEW_REGISTERS else 4, 4
_FUSED = ("contract",)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    number = signature.args[0].dtype
    element, n_lanes = context.get_data_type(number), LANES * 64 // number.bitwidth
    vector, (left, right, length) = ir.VectorType(element, n_lanes), arguments[2:]

    def address(argument: int, row: Any, step: int, column: Any, kind: Any) -> Any:
        array_type = signature.args[argument]
        array = context.make_array(array_type)(context, builder, arguments[argument])
        index = (builder.add(row, row.type(step)), column)
        return builder.bitcast(
            cgutils.get_item_pointer(context, builder, array_type, array, index), kind.as_pointer()
        )

    def folded(first: Any, second: Any) -> Any:
        """The sums of neighbouring lanes of the two, in order."""
        evens, odds = (
            ir.Constant(ir.VectorType(cgutils.int32_t, n_lanes), list(range(start, 2 * n_lanes, 2)))
            for start in (0, 1)
        )
        return builder.fadd(*(builder.shuffle_vector(first, second, lanes) for lanes in (evens, odds)))

    sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(WIDTH)] for _ in range(HEIGHT)]
    with cgutils.for_range_slice(builder, length.type(0), length, length.type(n_lanes)) as (i, _):
        factors = [builder.load(address(0, left, j, i, vector), align=4) for j in range(HEIGHT)]
        for k in range(WIDTH):
            values = builder.load(address(0, right, k, i, vector), align=4)
            for row, factor in zip(sums, factors):
                product = builder.fmul(factor, values, flags=_FUSED)
                builder.store(builder.fadd(builder.load(row[k]), product, flags=_FUSED), row[k])
    for j, row in enumerate(sums):
        totals = [builder.load(total) for total in row]
        for _ in range(n_lanes.bit_length() - 1):
            totals = [folded(*pair) for pair in zip(totals[::2], totals[1::2] or totals)]
        for k in range(WIDTH):
            target = address(1, length.type(0), j, length.type(k), element)
            builder.store(builder.extract_element(totals[k // n_lanes], cgutils.int32_t(k % n_lanes)), target)
    return context.get_dummy_value()


def _dot_tile(_context: Any, matrix: Any, out: Any, left: Any, right: Any, length: Any) -> Any:
    """out[j, k] = matrix[left + j, :length] @ matrix[right + k, :length], for HEIGHT by WIDTH of them.

    Both arrays are C-ordered, and of one type of float. The length is rounded up to whole vectors.
    """
    return types.void(matrix, out, types.intp, types.intp, types.intp), _generate


dot_tile: Any = intrinsic(_dot_tile)
