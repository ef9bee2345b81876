"""Compiled parts of X' diag(weights) X."""

import numpy as np

from minrisk.data.kernels import Coded, Dense, Sparse, add_indexed_products
from minrisk.data.turning import copy_to_columns, fetch_rows
from minrisk.runtime.compiler import HAS_FEW_REGISTERS, callee, kernel, scratch, summand

Array = np.ndarray
Four = tuple[float, float, float, float]
_CHUNK = 256
_TILE = 2 if HAS_FEW_REGISTERS else 4
_PANEL = 96  # Columns of a chunk that stay in the cache together.


@summand
def _plus_multiple(sums: Four, factor: float, values: Four) -> Four:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )


@callee
def add_dot_products(columns: Array, n_rows: int, out: Array, dense: Dense | None, next_row: int) -> None:
    """The upper triangle, in tiles of products whose sums stay in registers.

    BLAS repacks its input for each call, which makes it the slower on up to a few hundred columns.
    Meanwhile memory is asked, a little at each tile, for as many rows of `dense` from `next_row` on.
    """
    n_tiles, fetched, done = len(columns) * (len(columns) + 4) // (8 * _TILE), 0, 0
    for panel in range(0, len(columns), _PANEL):
        panel_end = min(panel + _PANEL, len(columns))
        for j in range(0, panel_end, _TILE):
            for k in range(max(j // 4 * 4, panel), panel_end, 4):
                done += 1
                if dense is not None and fetched * n_tiles < done * n_rows:
                    count = n_rows // n_tiles + 1
                    fetch_rows(dense.values, next_row + fetched, count, len(dense.centres))
                    fetched += count
                left, right = columns[j:], columns[k:]
                a = b = c = d = (0.0, 0.0, 0.0, 0.0)
                for i in range(n_rows):
                    values = (right[0, i], right[1, i], right[2, i], right[3, i])
                    a, b = _plus_multiple(a, left[0, i], values), _plus_multiple(b, left[1, i], values)
                    if _TILE == 4:
                        c, d = _plus_multiple(c, left[2, i], values), _plus_multiple(d, left[3, i], values)
                for m in range(4):
                    out[j, k + m] += a[m]
                    out[j + 1, k + m] += b[m]
                    if _TILE == 4:
                        out[j + 2, k + m] += c[m]
                        out[j + 3, k + m] += d[m]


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
) -> None:
    """Products with the dense columns and, after them, the intercept. Empty weights are ones.

    square: their own, in its upper triangle. Its size is a multiple of 4. Any `target` comes last.
    strip: those of the categorical and sparse terms, in those terms' rows.
    """
    width, stride = strip.shape[1], _CHUNK + 8  # A power of two would map every column to one cache set.
    columns = scratch(len(square) * stride, 0.0).reshape(len(square), stride)
    roots, by_row = scratch(_CHUNK, 1.0), scratch(_CHUNK * width, 0.0).reshape(_CHUNK, width)
    for low in range(start, stop, _CHUNK):
        n_rows = min(_CHUNK, stop - low)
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
