"""Compiled passes over sparse counts: each class's totals, and the rows' scores."""

import numpy as np

from minrisk.data.kernels import Sparse
from minrisk.runtime.compiler import inlined, kernel, summand
from minrisk.runtime.memory import prefetch

Array = np.ndarray
_AHEAD = 4096  # Bytes between what is read and what is asked for.


@summand
def _fetch(address: int, n_bytes: int) -> None:
    for line in range(_AHEAD, _AHEAD + n_bytes, 64):
        prefetch(address + np.uintp(line))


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


@inlined
def _count(value: float, presence: bool) -> float:
    return np.float64(value > 0) if presence else np.float64(value)


@kernel
def add_counts(sparse: Sparse, y: Array, weights: Array, presence: bool, last_row: Array, out: Array) -> bool:
    """out[class, column] += weight * value, or * (value > 0). Gives up, with False, on an odd row."""
    starts, columns, values = sparse
    for i in range(len(y)):
        if not _is_plain(sparse, i, presence, last_row):
            return False
        sums, weight = out[y[i]], weights[i] if len(weights) else 1.0
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            sums[columns[entry]] += weight * _count(values[entry], presence)
    return True


@inlined
def _row_scores(sparse: Sparse, i: int, slopes: Array, presence: bool, out: Array) -> None:
    """Not reassociated: vector gathers are slower than these plain loads."""
    starts, columns, values = sparse
    entries = range(np.uintp(starts[i]), np.uintp(starts[i + 1]))
    if len(out) == 1:
        a = 0.0
        for entry in entries:
            a += slopes[columns[entry], 0] * _count(values[entry], presence)
        out[0, i] = a
    for tile in range(len(out) // 4):
        a = b = c = d = 0.0
        k = 4 * tile
        for entry in entries:
            j, value = columns[entry], _count(values[entry], presence)
            a += slopes[j, k] * value
            b += slopes[j, k + 1] * value
            c += slopes[j, k + 2] * value
            d += slopes[j, k + 3] * value
        out[k, i], out[k + 1, i], out[k + 2, i], out[k + 3, i] = a, b, c, d


@kernel
def count_scores(sparse: Sparse, slopes: Array, presence: bool, last_row: Array, out: Array) -> bool:
    """out = (X @ slopes)', likewise. `slopes` has 1 column or a multiple of 4, whose sums fill registers."""
    for i in range(out.shape[1]):
        if not _is_plain(sparse, i, presence, last_row):
            return False
        _row_scores(sparse, i, slopes, presence, out)
    return True
