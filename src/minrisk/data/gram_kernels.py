"""Compiled parts of X' diag(weights) X."""

from typing import Any

import numpy as np

from minrisk.data.kernels import Coded, Dense, Sparse, add_indexed_products
from minrisk.data.turning import copy_to_columns, fetch_rows
from minrisk.runtime.compiler import LANES, callee, kernel, scratch
from minrisk.runtime.dot_tiles import HEIGHT, WIDTH, dot_tile

Array = np.ndarray
_CHUNK_BYTES = 2048  # Of each column.
_PANEL = 96  # Columns of a chunk that stay in the cache together.


@callee
def add_dot_products(columns: Array, n_rows: int, out: Array, dense: Dense | None, next_row: int) -> None:
    """The upper triangle, in tiles of products whose sums stay in registers.

    BLAS repacks its input for each call, which makes it the slower on up to a few hundred columns.
    Meanwhile memory is asked, a little at each tile, for as many rows of `dense` from `next_row` on.
    """
    size, fetched, done, tile = len(columns), 0, 0, np.empty((HEIGHT, WIDTH), columns.dtype)
    n_tiles = size * (size + WIDTH) // (2 * HEIGHT * WIDTH)
    for i in range(n_rows, n_rows + -n_rows % (LANES * 8 // columns.itemsize)):
        for j in range(size):
            columns[j, i] = 0.0
    for panel in range(0, size, _PANEL):
        for k in range(panel, size, WIDTH):
            # These columns stay in the first-level cache while a panel of others passes by.
            for j in range(panel, min(panel + _PANEL, k + WIDTH), HEIGHT):
                done += 1
                if dense is not None and fetched * n_tiles < done * n_rows:
                    count = n_rows // n_tiles + 1
                    fetch_rows(dense.values, next_row + fetched, count, len(dense.centres))
                    fetched += count
                first = min(j, size - HEIGHT)  # The last tile overlaps the one before.
                dot_tile(columns, tile, first, k, n_rows)
                for row in range(HEIGHT):
                    if first + row >= j:
                        for m in range(WIDTH):
                            out[np.uintp(first + row), np.uintp(k + m)] += tile[row, m]


@kernel
def dense_strip(
    dense: Dense | None,
    coded: Coded | None,
    sparse: Sparse | None,
    start: int,
    stop: int,
    weights: Array,
    target: Array,
    square: Array,
    strip: Array,
    precision: Any,
) -> None:
    """Products with the dense columns and, after them, the intercept. Empty weights are ones.

    square: their own, in its upper triangle. Its size is a multiple of 4. Any `target` comes last.
    strip: those of the categorical and sparse terms, in those terms' rows.
    precision: the dtype in which a chunk's products for `square` are summed.
    """
    stride = _CHUNK_BYTES + 64  # A power of two would map every column to one cache set.
    columns = scratch(len(square) * stride // 8, 0.0).view(precision).reshape(len(square), -1)
    width, chunk = strip.shape[1], _CHUNK_BYTES // columns.itemsize
    roots, by_row = scratch(chunk, 1.0), scratch(chunk * width, 0.0).reshape(chunk, width)
    for low in range(start, stop, chunk):
        n_rows = min(chunk, stop - low)
        for i in range(n_rows):
            roots[i] = columns[width - 1, i] = np.sqrt(weights[low + i]) if len(weights) else 1.0
        if len(target):
            for i in range(n_rows):
                columns[width, i] = roots[i] * target[low + i]
        if dense is not None:
            copy_to_columns(dense.values, low, dense.centres, roots[:n_rows], columns)
        add_dot_products(columns, n_rows, square, dense, low + n_rows)
        if len(strip):
            for j in range(width):
                for i in range(n_rows):
                    by_row[i, j] = columns[j, i] * roots[i]
            add_indexed_products(coded, sparse, low, by_row[:n_rows], strip)


@kernel
def cross_tabulate(first: Array, second: Array, weights: Array, out: Array) -> None:
    for i in range(len(weights)):
        out[first[i], second[i]] += weights[i]


@kernel
def sparse_gram(sparse: Sparse, coded: Coded | None, weights: Array, low: int, high: int, out: Array) -> None:
    """The products of sparse columns `low` to `high` with every sparse and categorical column."""
    starts, columns, values = sparse
    for i in range(len(weights)):
        for k in range(starts[i], starts[i + 1]):
            if low <= columns[k] < high:
                term, factor = np.intp(columns[k]) + 1, weights[i] * values[k]
                for other in range(starts[i], starts[i + 1]):
                    out[term, np.uintp(columns[other]) + np.uintp(1)] += factor * values[other]
                if coded is not None:
                    for c in range(len(coded.codes)):
                        level = coded.first_terms[c] + np.intp(coded.codes[c, i])
                        out[term, level] += factor
                        out[level, term] += factor


@kernel
def place_symmetric(upper: Array, terms: Array, out: Array) -> None:
    for j in range(len(terms)):
        for k in range(j, len(terms)):
            out[terms[j], terms[k]] = out[terms[k], terms[j]] = upper[j, k]
