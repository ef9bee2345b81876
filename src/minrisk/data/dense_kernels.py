"""Compiled products with dense columns, stored as one C-ordered matrix or as separate arrays.

Each function covers the rows from `start` on, as many as its per-row argument has, and subtracts a
column's centre before any product. Sums run in float64 whatever the storage.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic, overload

from minrisk.runtime.compiler import OPTIONS, callee, kernel, scratch

Array = np.ndarray
COLUMN_TYPES = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32, np.uint8)))


def column_addresses(columns: list[Array]) -> Array:
    """How kernels see separate, contiguous arrays without a copy. The caller keeps them alive."""
    records = [(column.ctypes.data, COLUMN_TYPES.index(column.dtype)) for column in columns]
    return np.array(records, dtype=np.uintp)


def _cast_address(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uintp), generate


_pointer: Any = intrinsic(_cast_address)


@callee
def _convert(source: Array, start: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[np.uintp(start + i)]


@callee
def _column(columns: Array, j: int, start: int, buffer: Array) -> Array:
    """Part of a column as float64: in place if it is stored so, otherwise in `buffer`."""
    address, stored_as, stop = columns[j, 0], columns[j, 1], start + len(buffer)
    if stored_as == 0:
        return carray(_pointer(address + np.uintp(8 * start)), len(buffer), np.float64)
    if stored_as == 1:
        _convert(carray(_pointer(address), stop, np.float32), start, buffer)
    elif stored_as == 2:
        _convert(carray(_pointer(address), stop, np.int64), start, buffer)
    elif stored_as == 3:
        _convert(carray(_pointer(address), stop, np.int32), start, buffer)
    else:
        _convert(carray(_pointer(address), stop, np.uint8), start, buffer)
    return buffer


def _by_layout(for_matrix: Callable[..., None], for_columns: Callable[..., None]) -> Any:
    """One name for kernels to call, which compiles only the layout that it is given."""

    def operation(*_: Any) -> None:
        raise TypeError("Only kernels can call this.")

    def choose(dense: Any, *_: Any) -> Any:
        chosen = callee(for_columns if dense.dtype == types.uintp else for_matrix)
        return lambda dense, *rest: chosen(dense, *rest)

    overload(operation, jit_options=OPTIONS, strict=False)(choose)
    return operation


def _matrix_scores(matrix: Array, start: int, centres: Array, coef: Array, out: Array) -> None:
    rows = matrix[start : start + len(out)]
    in_fours = len(out) // 4 * 4
    for i in range(0, in_fours, 4):  # Four rows share each load of a centre and a coefficient.
        a = b = c = d = 0.0
        for j in range(len(coef)):
            a += (rows[i, j] - centres[j]) * coef[j]
            b += (rows[i + 1, j] - centres[j]) * coef[j]
            c += (rows[i + 2, j] - centres[j]) * coef[j]
            d += (rows[i + 3, j] - centres[j]) * coef[j]
        out[i] += a
        out[i + 1] += b
        out[i + 2] += c
        out[i + 3] += d
    for i in range(in_fours, len(out)):
        for j in range(len(coef)):
            out[i] += (rows[i, j] - centres[j]) * coef[j]


def _column_scores(columns: Array, start: int, centres: Array, coef: Array, out: Array) -> None:
    buffer = scratch(len(out), 0.0)
    for j in range(len(coef)):
        column, centre, slope = _column(columns, j, start, buffer), centres[j], coef[j]
        for i in range(len(out)):
            out[i] += (column[i] - centre) * slope


def _matrix_products(matrix: Array, start: int, centres: Array, values: Array, out: Array) -> None:
    rows = matrix[start : start + len(values)]
    in_fours = len(values) // 4 * 4
    for i in range(0, in_fours, 4):
        a, b, c, d = values[i], values[i + 1], values[i + 2], values[i + 3]
        for j in range(len(out)):
            centre = centres[j]
            out[j] += (
                (rows[i, j] - centre) * a
                + (rows[i + 1, j] - centre) * b
                + (rows[i + 2, j] - centre) * c
                + (rows[i + 3, j] - centre) * d
            )
    for i in range(in_fours, len(values)):
        for j in range(len(out)):
            out[j] += (rows[i, j] - centres[j]) * values[i]


def _column_products(columns: Array, start: int, centres: Array, values: Array, out: Array) -> None:
    buffer = scratch(len(values), 0.0)
    for j in range(len(out)):
        column, centre, total = _column(columns, j, start, buffer), centres[j], 0.0
        for i in range(len(values)):
            total += (column[i] - centre) * values[i]
        out[j] += total


def _matrix_moments(matrix: Array, start: int, centres: Array, weights: Array, out: Array) -> None:
    rows = matrix[start : start + len(weights)]
    first, second = scratch(len(centres), 0.0), scratch(len(centres), 0.0)
    for i in range(len(weights)):
        weight = weights[i]
        for j in range(len(centres)):
            deviation = rows[i, j] - centres[j]
            first[j] += weight * deviation
            second[j] += weight * deviation * deviation
    for j in range(len(centres)):
        out[0, j] += first[j]
        out[1, j] += second[j]


def _column_moments(columns: Array, start: int, centres: Array, weights: Array, out: Array) -> None:
    buffer = scratch(len(weights), 0.0)
    for j in range(len(centres)):
        column, centre, first, second = _column(columns, j, start, buffer), centres[j], 0.0, 0.0
        for i in range(len(weights)):
            deviation = column[i] - centre
            first += weights[i] * deviation
            second += weights[i] * deviation * deviation
        out[0, j] += first
        out[1, j] += second


def _pack_matrix(matrix: Array, start: int, centres: Array, scales: Array, out: Array) -> None:
    rows = matrix[start : start + len(scales)]
    for i in range(len(scales)):
        scale = scales[i]
        for j in range(len(centres)):
            out[i, j] = (rows[i, j] - centres[j]) * scale
        out[i, len(centres)] = scale


def _pack_columns(columns: Array, start: int, centres: Array, scales: Array, out: Array) -> None:
    buffer = scratch(len(scales), 0.0)
    for j in range(len(centres)):
        column, centre = _column(columns, j, start, buffer), centres[j]
        for i in range(len(scales)):
            out[j, i] = (column[i] - centre) * scales[i]
    _convert(scales, 0, out[len(centres)])


add_scores = _by_layout(_matrix_scores, _column_scores)
add_products = _by_layout(_matrix_products, _column_products)
add_moments = _by_layout(_matrix_moments, _column_moments)
_pack = _by_layout(_pack_matrix, _pack_columns)


@kernel
def pack(dense: Array, start: int, centres: Array, scales: Array, out: Array) -> None:
    """Fill `out` with the centred columns and then the intercept's, each row times its scale.

    `out` is rows by columns for a matrix, and columns by rows for separate arrays.
    """
    _pack(dense, start, centres, scales, out)
