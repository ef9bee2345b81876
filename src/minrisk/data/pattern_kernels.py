"""Compiled cross-products under several bootstrap resamples, for the price of one.

Over a few rounds, a row's counts form one of a few hundred patterns. So the outer products of the rows that
share a pattern are added up once, and that sum goes to each round, times its count.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minrisk.runtime.compiler import HAS_FEW_REGISTERS, callee, in_place, kernel, scratch
from minrisk.runtime.memory import prefetch

Array = np.ndarray
TILE = 8  # The table's width must be a multiple of this.
_LANES = 4 if HAS_FEW_REGISTERS else 8
_CHUNK = 48  # Rows that stay in the first cache while every tile reads them.
_BITS = 3  # Of a count in a pattern. The rare row with a larger count is a pattern of its own.


def _tile(_context: Any, rows: Any, n_rows: Any, left: Any, right: Any, out: Any, stride: Any) -> Any:
    """out[a, b] += the sum of row[left + a] * row[right + b], for `TILE` a and `_LANES` b.

    `rows` is the address of the rows' addresses. Numba's vectoriser would not keep these sums in registers.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rows, n_rows, left, right, out, stride = arguments
        number, index = ir.DoubleType(), n_rows.type
        vector = ir.VectorType(number, _LANES)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )
        first_lane = ir.Constant(ir.VectorType(cgutils.int32_t, _LANES), None)

        def at(address: Any, position: Any, kind: Any) -> Any:
            entry = builder.gep(builder.inttoptr(address, number.as_pointer()), [position])
            return builder.bitcast(entry, kind.as_pointer())

        places = [at(out, builder.mul(stride, index(a)), vector) for a in range(TILE)]
        sums = [cgutils.alloca_once_value(builder, builder.load(place, align=8)) for place in places]
        with cgutils.for_range(builder, n_rows) as loop:
            row = builder.load(builder.gep(builder.inttoptr(rows, index.as_pointer()), [loop.index]))
            values = builder.load(at(row, right, vector), align=8)
            for a, total in enumerate(sums):
                factor = builder.load(at(row, builder.add(left, index(a)), number))
                lanes = builder.insert_element(ir.Constant(vector, None), factor, cgutils.int32_t(0))
                lanes = builder.shuffle_vector(lanes, lanes, first_lane)
                builder.store(builder.call(multiply_add, [lanes, values, builder.load(total)]), total)
        for place, total in zip(places, sums):
            builder.store(builder.load(total), place, align=8)
        return context.get_dummy_value()

    return types.void(types.uintp, types.intp, types.intp, types.intp, types.uintp, types.intp), generate


_add_tile: Any = intrinsic(_tile)


@callee
def _sorted_by_pattern(counts: Array, low: int, n_rows: int) -> tuple[Array, Array]:
    """A counting sort: the rows, and where each pattern's end. The last holds those with a large count."""
    n_patterns = 1 << (_BITS * len(counts))
    keys = np.zeros(n_rows, dtype=np.uint32)
    for k in range(len(counts)):
        own = counts[k, low:]
        for i in range(n_rows):
            count = np.int64(own[i])
            keys[i] |= n_patterns if count >> _BITS else count << (_BITS * k)
    ends = np.zeros(n_patterns + 2, dtype=np.intp)
    for i in range(n_rows):
        keys[i] = min(keys[i], n_patterns)
        ends[keys[i] + 1] += 1
    for key in range(n_patterns):
        ends[key + 1] += ends[key]
    order = np.empty(n_rows, dtype=np.uint32)
    for i in range(n_rows):
        order[ends[keys[i]]] = i
        ends[keys[i]] += 1
    return order, ends[:-1]


@in_place
def _add_outer_products(addresses: Array, start: int, stop: int, width: int, packed: Array) -> None:
    """The upper triangle, as one run of tiles after another."""
    stride: Any = np.uintp(8 * TILE * _LANES)
    for low in range(start, stop, _CHUNK):
        n_rows, place = min(_CHUNK, stop - low), packed.ctypes.data
        ahead, last = low + _CHUNK, min(low + _CHUNK + n_rows, len(addresses))
        share = 2 * _CHUNK * TILE * _LANES // width**2 + 1
        for left in range(0, width, TILE):
            for right in range(left, width, _LANES):
                for i in range(ahead, min(ahead + share, last)):
                    for line in range(0, 8 * width, 64):
                        prefetch(addresses[i] + np.uintp(line))
                ahead += share
                _add_tile(addresses[low:].ctypes.data, n_rows, left, right, place, _LANES)
                place += stride


@in_place
def _unpack(packed: Array, width: int, out: Array) -> None:
    place = 0
    for left in range(0, width, TILE):
        for right in range(left, width, _LANES):
            for a in range(left, left + TILE):
                for b in range(right, right + _LANES):
                    if a <= b < len(out):
                        out[a, b] = out[b, a] = out[a, b] + packed[place]
                    place += 1


@kernel
def add_counted_grams(table: Array, counts: Array, low: int, out: Array) -> None:
    """out[k] += table' diag(counts[k, low:]) table, for up to five rounds k."""
    n_rows, width = table.shape
    order, ends = _sorted_by_pattern(counts, low, n_rows)
    addresses = np.empty(n_rows, dtype=np.uintp)
    for i in range(n_rows):
        addresses[i] = table.ctypes.data + np.uintp(order[i] * table.strides[0])
    size = width * (width + TILE) // 2
    packed, totals = scratch(size, 0.0), scratch(len(counts) * size, 0.0).reshape(len(counts), size)
    for key in range(1, len(ends)):  # The first pattern's rows were never drawn.
        first, last = ends[key - 1], ends[key]
        run = 1 if key == len(ends) - 1 else max(last - first, 1)
        for start in range(first, last, run):
            _add_outer_products(addresses, start, start + run, width, packed)
            for k in range(len(counts)):
                count = np.float64(counts[k, low + order[start]])
                if count > 0:
                    for j in range(size):
                        totals[k, j] += count * packed[j]
            for j in range(size):
                packed[j] = 0.0
    for k in range(len(counts)):
        _unpack(totals[k], width, out[k])
