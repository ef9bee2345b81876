"""Compiled passes for naive Bayes: each class's sums over some rows, and rows' scores for each class."""

import numpy as np

from minrisk.data.dense_kernels import pack_by_column
from minrisk.data.kernels import Sparse
from minrisk.runtime.compiler import in_place, kernel, scratch, summand
from minrisk.runtime.memory import prefetch

Array = np.ndarray
_AHEAD = 4096  # Bytes between what is read and what is asked for.


@summand
def _fetch(address: int, n_bytes: int) -> None:
    for line in range(_AHEAD, _AHEAD + n_bytes, 64):
        prefetch(address + np.uintp(line))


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
        _fetch(rows.ctypes.data + np.uintp(i * rows.strides[0]), width * rows.itemsize)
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
def add_moments_of_columns(
    columns: Array, start: int, y: Array, weights: Array, sums: Array, complete: Array, n_missing: Array
) -> None:
    """The same for separate columns, turned into rows a few at a time."""
    width, chunk = len(n_missing), 128
    rows, zeros, ones = np.empty((chunk, width)), np.zeros(width), np.ones(chunk)
    for low in range(0, len(y), chunk):
        high = min(low + chunk, len(y))
        pack_by_column(columns, start + low, zeros, ones[: high - low], rows.T)
        add_moments(rows, y[low:high], weights[low:high], sums, complete, n_missing)


@kernel
def add_normal_scores(dense: Array, start: int, normals: Array, out: Array, n_missing: Array) -> None:
    """out[k, i] += the sum of peak - fall * (x - mean)^2 over the row's observed columns.

    normals: columns by classes by (mean, fall, peak).
    """
    width, n_classes = len(normals), len(out)
    chunk = 256 if width <= 256 else 64
    stride = chunk + 8  # A power of two would map every column to one cache set.
    columns = scratch(width * stride, 0.0).reshape(width, stride)
    totals = scratch(n_classes * stride, 0.0).reshape(n_classes, stride)
    zeros, ones = scratch(width, 0.0), scratch(chunk, 1.0)
    for low in range(0, out.shape[1], chunk):
        n_rows = min(chunk, out.shape[1] - low)
        pack_by_column(dense, start + low, zeros, ones[:n_rows], columns)
        for j in range(width):
            n_gaps = 0
            for i in range(n_rows):
                n_gaps += columns[j, i] != columns[j, i]
            n_missing[j] += n_gaps
            for k in range(n_classes):
                mean, fall, peak = normals[j, k, 0], normals[j, k, 1], normals[j, k, 2]
                for i in range(chunk):  # Whole chunks, so that every row rounds alike.
                    deviation = columns[j, i] - mean
                    totals[k, i] += peak - fall * deviation * deviation if deviation == deviation else 0.0
        for k in range(n_classes):
            for i in range(n_rows):
                out[k, np.uintp(low + i)] += totals[k, i]
            for i in range(chunk):
                totals[k, i] = 0.0


@summand
def _is_plain(sparse: Sparse, row: int, presence: bool, last_row: Array) -> bool:
    """Whether the row's values are finite and not negative, and for `presence` its columns all differ.

    last_row: for each column, 1 + the last unsorted row that had it.
    """
    starts, columns, values = sparse
    low, high = np.uintp(starts[row]), np.uintp(starts[row + 1])
    _fetch(values.ctypes.data + low * np.uintp(values.itemsize), np.intp(high - low) * values.itemsize)
    _fetch(columns.ctypes.data + low * np.uintp(columns.itemsize), np.intp(high - low) * columns.itemsize)
    is_odd = is_unsorted = False
    for entry in range(low, high):
        is_odd |= not ((values[entry] >= 0) & (values[entry] < np.inf))
    if presence:
        for entry in range(low + np.uintp(1), high):
            is_unsorted |= columns[entry] <= columns[entry - np.uintp(1)]
    if is_unsorted:
        for entry in range(low, high):
            is_odd |= last_row[columns[entry]] == row + 1
            last_row[columns[entry]] = row + 1
    return not is_odd


@kernel
def add_counts(sparse: Sparse, y: Array, weights: Array, presence: bool, last_row: Array, out: Array) -> bool:
    """out[class, column] += weight * value, or * (value > 0). Gives up, with False, on an odd row."""
    starts, columns, values = sparse
    for i in range(len(y)):
        if not _is_plain(sparse, i, presence, last_row):
            return False
        sums, weight = out[y[i]], weights[i] if len(weights) else 1.0
        if presence:
            for entry in range(starts[i], starts[i + 1]):
                sums[columns[entry]] += weight * (values[entry] > 0)
        else:
            for entry in range(starts[i], starts[i + 1]):
                sums[columns[entry]] += weight * values[entry]
    return True


@kernel
def count_scores(sparse: Sparse, slopes: Array, presence: bool, last_row: Array, out: Array) -> bool:
    """out = (X @ slopes)', likewise. `slopes` has 1 column or a multiple of 4, whose sums fill registers."""
    starts, columns, values = sparse
    for i in range(out.shape[1]):
        if not _is_plain(sparse, i, presence, last_row):
            return False
        if len(out) == 1:
            a = 0.0
            for entry in range(starts[i], starts[i + 1]):
                a += slopes[columns[entry], 0] * (
                    np.float64(values[entry] > 0) if presence else values[entry]
                )
            out[0, i] = a
        for tile in range(len(out) // 4):
            a = b = c = d = 0.0
            k = 4 * tile
            for entry in range(starts[i], starts[i + 1]):
                j, value = columns[entry], np.float64(values[entry] > 0) if presence else values[entry]
                a += slopes[j, k] * value
                b += slopes[j, k + 1] * value
                c += slopes[j, k + 2] * value
                d += slopes[j, k + 3] * value
            out[k, i], out[k + 1, i], out[k + 2, i], out[k + 3, i] = a, b, c, d
    return True
