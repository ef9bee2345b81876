"""Compiled products with dense columns, stored as one C-ordered matrix or as separate arrays.

Each function covers the rows from `start` on, as many as its per-row argument has, and subtracts a
column's centre before any product. Sums run in float64 whatever the storage.
The next chunk begins `ahead` rows on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import overload

from minrisk.runtime.compiler import OPTIONS, callee, inlined, kernel, scratch
from minrisk.runtime.memory import pointer, prefetch

Array = np.ndarray
COLUMN_TYPES = tuple(map(np.dtype, (np.float64, np.float32, np.int64, np.int32, np.uint8)))


def column_addresses(columns: list[Array]) -> Array:
    """How kernels see separate, contiguous arrays without a copy. The caller keeps them alive."""
    records = [(column.ctypes.data, COLUMN_TYPES.index(column.dtype)) for column in columns]
    return np.array(records, dtype=np.uintp)


@callee
def _convert(source: Array, start: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[np.uintp(start + i)]


@callee
def _column(columns: Array, j: int, start: int, buffer: Array, ahead: int, share: int) -> Array:
    """Part of a column as float64: in place if it is stored so, otherwise in `buffer`.

    Asks memory for the first or second `share` of the next part.
    """
    address, stored_as, stop = columns[j, 0], columns[j, 1], start + len(buffer)
    if stored_as == 0:
        first = 8 * (start + ahead) + share * 4 * len(buffer)
        for line in range(first, first + 4 * len(buffer), 64):
            prefetch(address + np.uintp(line))
        return carray(pointer(address + np.uintp(8 * start)), len(buffer), np.float64)
    if stored_as == 1:
        _convert(carray(pointer(address), stop, np.float32), start, buffer)
    elif stored_as == 2:
        _convert(carray(pointer(address), stop, np.int64), start, buffer)
    elif stored_as == 3:
        _convert(carray(pointer(address), stop, np.int32), start, buffer)
    else:
        _convert(carray(pointer(address), stop, np.uint8), start, buffer)
    return buffer


def by_layout(for_matrix: Callable[..., None], for_columns: Callable[..., None]) -> Any:
    """One name for kernels to call, which compiles only the layout that it is given."""

    def operation(*_: Any) -> None:
        raise TypeError("Only kernels can call this.")

    def choose(dense: Any, *_: Any) -> Any:
        chosen = callee(for_columns if dense.dtype == types.uintp else for_matrix)

        def call(dense: Any, *rest: Any) -> None:
            chosen(dense, *rest)

        call.__qualname__ = (
            f"call{chosen.__name__}"  # Cached kernels that share a symbol would share its code.
        )
        return call

    overload(operation, jit_options=OPTIONS, strict=False)(choose)
    return operation


@inlined
def _fetch_ahead(matrix: Array, first_row: int, n_rows: int, width: int) -> None:
    """Keeps memory busy while a chunk is worked on. Scores and products each ask for half of the next.

    They ask in order: a pass that took turns among the rows was a quarter slower.
    """
    for i in range(first_row, first_row + n_rows):
        address = matrix.ctypes.data + np.uintp(i * matrix.strides[0])
        # A row that lies apart, as a sample's does, may end in one more line.
        for line in range(0, width * matrix.itemsize + 56 * (matrix.shape[1] > width), 64):
            prefetch(address + np.uintp(line))


def _matrix_scores(matrix: Array, start: int, ahead: int, centres: Array, coef: Array, out: Array) -> None:
    rows = matrix[start : start + len(out)]
    in_fours = len(out) // 4 * 4
    for i in range(0, in_fours, 4):  # Four rows share each load of a centre and a coefficient.
        _fetch_ahead(rows, i // 2 + ahead, 2, len(coef))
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


def _column_scores(columns: Array, start: int, ahead: int, centres: Array, coef: Array, out: Array) -> None:
    buffer = scratch(len(out), 0.0)
    for j in range(len(coef)):
        column, centre, slope = _column(columns, j, start, buffer, ahead, 0), centres[j], coef[j]
        for i in range(len(out)):
            out[i] += (column[i] - centre) * slope


def _matrix_products(
    matrix: Array, start: int, ahead: int, centres: Array, values: Array, out: Array
) -> None:
    rows = matrix[start : start + len(values)]
    in_fours = len(values) // 4 * 4
    for i in range(0, in_fours, 4):
        _fetch_ahead(rows, (len(values) + i) // 2 + ahead, 2, len(out))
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


def _column_products(
    columns: Array, start: int, ahead: int, centres: Array, values: Array, out: Array
) -> None:
    buffer = scratch(len(values), 0.0)
    for j in range(len(out)):
        column, centre, total = _column(columns, j, start, buffer, ahead, 1), centres[j], 0.0
        for i in range(len(values)):
            total += (column[i] - centre) * values[i]
        out[j] += total


def _matrix_moments(matrix: Array, start: int, centres: Array, weights: Array, out: Array) -> None:
    rows = matrix[start : start + len(weights)]
    first, second = scratch(len(centres), 0.0), scratch(len(centres), 0.0)
    for i in range(len(weights)):
        _fetch_ahead(rows, i + 8, 1, len(centres))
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
        column, centre, first, second = (
            _column(columns, j, start, buffer, len(buffer), 0),
            centres[j],
            0.0,
            0.0,
        )
        for i in range(len(weights)):
            deviation = column[i] - centre
            first += weights[i] * deviation
            second += weights[i] * deviation * deviation
        out[0, j] += first
        out[1, j] += second


def _matrix_by_row(matrix: Array, start: int, centres: Array, out: Array) -> None:
    rows = matrix[start : start + len(out)]
    for i in range(len(out)):
        _fetch_ahead(rows, i + 8, 1, len(centres))
        for j in range(len(centres)):
            out[i, j] = rows[i, j] - centres[j]


def columns_by_column(columns: Array, start: int, centres: Array, scales: Array, out: Array) -> None:
    buffer = scratch(len(scales), 0.0)
    for j in range(len(centres)):
        column, centre = _column(columns, j, start, buffer, len(buffer), 0), centres[j]
        for i in range(len(scales)):
            out[j, i] = (column[i] - centre) * scales[i]


add_scores = by_layout(_matrix_scores, _column_scores)
add_products = by_layout(_matrix_products, _column_products)
add_moments = by_layout(_matrix_moments, _column_moments)

# Centred copies of a chunk for BLAS, each in the order that its source is stored in.
copy_rows = kernel(_matrix_by_row)
copy_columns = kernel(columns_by_column)
