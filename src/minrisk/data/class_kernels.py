"""Compiled sums of dense columns within each class: of squares, or of all products."""

import numpy as np

from minrisk.data.gram_kernels import add_dot_products
from minrisk.data.turning import AHEAD, fetch_row, gather_to_columns
from minrisk.runtime.compiler import in_place, kernel, scratch

Array = np.ndarray
_CHUNK = 256
_SKEW = 8  # A stride that is a power of two would map every column to one cache set.


@in_place
def _add_with_care(row: Array, weight: float, complete: float, sums: Array, n_missing: Array) -> None:
    """Skips gaps. A value that outweighs all before it becomes the anchor, which keeps the sums' digits."""
    anchor, first, second, observed = sums[0], sums[1], sums[2], sums[3]
    for j in range(len(n_missing)):
        value, before = np.float64(row[j]), complete + observed[j]
        if value != value:
            n_missing[j] += 1
            continue
        deviation = value - anchor[j]
        if weight > before:
            second[j] += deviation * (before * deviation - 2 * first[j])
            first[j] -= before * deviation
            anchor[j] = value
        else:
            first[j] += weight * deviation
            second[j] += weight * deviation * deviation
        observed[j] += weight


@kernel
def add_moments(
    rows: Array, y: Array, weights: Array, sums: Array, complete: Array, n_missing: Array
) -> None:
    """Empty weights are ones.

    sums: classes by 4 by columns: an anchor, the weighted sums of deviations from it and of their squares,
        and the weight observed beyond the class's `complete`.
    """
    width = len(n_missing)
    for i in range(len(y)):
        fetch_row(rows, i + AHEAD, width)
        k, weight, total = y[i], weights[i] if len(weights) else 1.0, 0.0
        for j in range(width):
            total += rows[i, j]
        if total != total or weight > complete[k]:
            _add_with_care(rows[i], weight, complete[k], sums[k], n_missing)
            if total == total:
                complete[k] += weight
                for j in range(width):
                    sums[k, 3, j] -= weight
            continue
        complete[k] += weight
        for j in range(width):
            deviation = rows[i, j] - sums[k, 0, j]
            sums[k, 1, j] += weight * deviation
            sums[k, 2, j] += weight * deviation * deviation


@kernel
def add_class_products(
    matrix: Array, rows: Array, edges: Array, weights: Array, anchors: Array, firsts: Array, products: Array
) -> None:
    """Weighted sums for classes whose `rows` run from edge to edge, about each one's heaviest row.

    anchors, firsts: classes by columns: that row, and the sums of deviations from it.
    products: of deviations, in the upper triangle, for each class or for all. Its size is a multiple of 4.
    """
    width, size = anchors.shape[1], products.shape[1]
    columns = scratch(size * (_CHUNK + _SKEW), 0.0).reshape(size, _CHUNK + _SKEW)
    roots = scratch(_CHUNK, 1.0)
    for k in range(len(anchors)):
        start, stop, anchor, out = edges[k], edges[k + 1], anchors[k], products[min(k, len(products) - 1)]
        if start == stop:
            continue
        heaviest = start + np.argmax(weights[start:stop]) if len(weights) else start
        for j in range(width):
            anchor[j] = matrix[rows[heaviest], j]
        for low in range(start, stop, _CHUNK):
            n_rows = min(_CHUNK, stop - low)
            for i in range(n_rows):
                roots[i] = columns[width, i] = np.sqrt(weights[low + i]) if len(weights) else 1.0
            gather_to_columns(matrix, rows[low:], n_rows, anchor, roots, columns)
            add_dot_products(columns, n_rows, out, None, 0)
        for j in range(width):
            firsts[k, j], out[j, width] = out[j, width], 0.0
