"""Compiled copies of a chunk of dense rows into columns, along which loops vectorise, and back."""

import numpy as np

from minrisk.data.dense_kernels import COLUMN_TYPES, by_layout, columns_by_column
from minrisk.runtime.compiler import in_place, kernel, summand
from minrisk.runtime.memory import prefetch
from minrisk.runtime.tiles import SIDE, turn_tile

Array = np.ndarray
AHEAD = 16  # Rows between those that are read and those that are asked for.
_ITEM_SIZES = np.array([kind.itemsize for kind in COLUMN_TYPES])


@summand
def fetch_row(matrix: Array, row: int, width: int) -> None:
    address = matrix.ctypes.data + np.uintp(row * matrix.strides[0])
    for line in range(0, width * matrix.itemsize + 56, 64):
        prefetch(address + np.uintp(line))


@in_place
def gather_to_columns(
    matrix: Array, rows: Array, n_rows: int, centres: Array, scales: Array, out: Array
) -> None:
    """out[j, i] = (matrix[rows[i], j] - centres[j]) * scales[i]. Further `rows` are asked of memory."""
    width = len(centres)
    in_tiles = n_rows // SIDE * SIDE if width >= SIDE else 0
    for first in range(0, in_tiles, SIDE):
        for ahead in range(first + AHEAD, min(first + AHEAD + SIDE, len(rows))):
            fetch_row(matrix, rows[ahead], width)
        for j in range(0, width, SIDE):
            turn_tile(matrix, rows, centres, scales, out, first, min(j, width - SIDE))
    for i in range(in_tiles, n_rows):
        for j in range(width):
            out[j, i] = (matrix[rows[i], j] - centres[j]) * scales[i]


def _run_to_columns(matrix: Array, start: int, centres: Array, scales: Array, out: Array) -> None:
    gather_to_columns(
        matrix, np.arange(start, start + len(scales) + AHEAD), len(scales), centres, scales, out
    )


def _fetch_matrix_rows(matrix: Array, first: int, count: int, width: int) -> None:
    for row in range(first, first + count):
        fetch_row(matrix, row, width)


def _fetch_columns(columns: Array, first: int, count: int, width: int) -> None:
    for row in range(first + -first % 8, first + count, 8):
        for j in range(width):
            prefetch(columns[j, 0] + np.uintp(row * _ITEM_SIZES[columns[j, 1]]))


fetch_rows = by_layout(_fetch_matrix_rows, _fetch_columns)
# Centred and scaled, from a row `start` on, into a contiguous `out`.
copy_to_columns = by_layout(_run_to_columns, columns_by_column)


@kernel
def copy_to_rows(columns: Array, start: int, out: Array) -> None:
    """Separate columns as a matrix of rows."""
    width, chunk = out.shape[1], 256
    zeros, ones, numbers = np.zeros(max(width, chunk)), np.ones(max(width, chunk)), np.arange(width)
    by_column = np.empty((width, chunk + SIDE))
    for low in range(0, len(out), chunk):
        part = out[low : low + chunk]
        copy_to_columns(columns, start + low, zeros[:width], ones[: len(part)], by_column)
        gather_to_columns(by_column, numbers, width, zeros[: len(part)], ones, part)
