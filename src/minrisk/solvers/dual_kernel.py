"""Epochs of coordinate ascent on the dual of a ridge problem with a cornered loss."""

import numpy as np

from minrisk.data.kernels import Sparse
from minrisk.runtime.compiler import in_place, inlined, kernel, scratch
from minrisk.runtime.memory import prefetch
from minrisk.solvers.gram_descent import shuffle

Array = np.ndarray
# What is known of a row lies together, so that a visit in random order misses the cache once.
PULL, LEAST, MOST, TARGET, SOFTNESS, NORM = range(6)
_CACHED_ENTRIES = 2**16


@inlined
def _fetch(array: Array, start: int, stop: int) -> None:
    for offset in range(start * array.itemsize, stop * array.itemsize + 63, 64):
        prefetch(array.ctypes.data + np.uintp(offset))


@kernel
def squared_norms(sparse: Sparse, start: int, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(sparse.starts[start + i], sparse.starts[start + i + 1]):
            total += sparse.values[k] * sparse.values[k]
        out[i] = total


@kernel
def epochs(
    sparse: Sparse,
    rows: Array,
    active: Array,
    inverse_ridge: float,
    stiffness: float,
    margin: float,
    enough: float,
    random_state: Array,
    coef: Array,
) -> tuple[int, float, float]:
    """Until one meets a gap of `enough`, or a check is due. Returns the visits, that gap and a margin."""
    visits, met, slopes, excess = 0, 0.0, scratch(len(coef) - 1, 0.0), 0.0
    for j in range(len(slopes)):
        slopes[j] = coef[j + 1]
    for i in range(len(rows)):
        excess += rows[i, PULL]
    for n_epochs in range(1, 200):
        n_kept, met, square, pulled = _epoch(
            sparse, rows, active, inverse_ridge, stiffness, margin, random_state, slopes, coef[0]
        )
        visits, active, margin, excess = (
            visits + len(active),
            active[:n_kept],
            2 * np.sqrt(square),
            excess + pulled,
        )
        coef[0] += stiffness * (pulled + excess)
        if met <= enough or n_epochs * n_kept > 6 * len(rows):
            break
    for j in range(len(slopes)):
        coef[j + 1] = slopes[j]
    return visits, met, margin


@in_place
def _epoch(
    sparse: Sparse,
    rows: Array,
    active: Array,
    inverse_ridge: float,
    stiffness: float,
    margin: float,
    random_state: Array,
    slopes: Array,
    intercept: float,
) -> tuple[int, float, float, float]:
    """Visit the `active` rows in random order, keeping slopes = inverse_ridge * X' pulls.

    The intercept moves by `stiffness` times each change of a pull. Rows that press on a bound by more than
    `margin` leave `active`. Returns how many stay, the gap met on the way, the mean squared residual of the
    rows that moved, and the sum of those changes.
    """
    starts, columns, values = sparse
    pulled, is_far = 0.0, len(active) * len(values) > _CACHED_ENTRIES * len(rows)
    is_full = len(columns) == 0  # Then every row has every term in order, and its loops vectorise.
    stride = 1.5 if is_full else 1.0  # Dense rows are alike, and then overshooting saves epochs.
    shuffle(active, random_state)
    n_kept, n_moved, gap, squares = 0, 0, 0.0, 0.0
    for place in range(len(active)):
        if is_far and place + 12 < len(active):
            later, next_up = np.intp(active[place + 12]), np.intp(active[place + 3])
            _fetch(starts, later, later)
            _fetch(rows, 6 * later, 6 * later + 5)
            if not is_full:
                _fetch(columns, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
            _fetch(values, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
        i = active[place]
        row, score = rows[i], 0.0
        first, width = np.uintp(starts[i]), np.uintp(starts[i + 1] - starts[i])
        if is_full:
            for j in range(width):
                score += values[first + j] * slopes[j]
        else:
            for k in range(starts[i], starts[i + 1]):
                score += values[k] * slopes[columns[k]]
        pull = row[PULL]
        shortfall = row[TARGET] - score - intercept - stiffness * pulled - row[SOFTNESS] * pull
        room = (row[MOST] if shortfall > 0 else row[LEAST]) - pull
        if room != 0 or abs(shortfall) <= margin:
            active[n_kept] = i
            n_kept += 1
        if room == 0 or shortfall == 0:
            continue
        loosest = min(abs(room), abs(shortfall) / row[SOFTNESS])
        gap += loosest * (abs(shortfall) - 0.5 * row[SOFTNESS] * loosest)
        squares, n_moved = squares + shortfall * shortfall, n_moved + 1
        step = stride * shortfall / (inverse_ridge * row[NORM] + stiffness + row[SOFTNESS])
        row[PULL] = min(max(pull + step, row[LEAST]), row[MOST])
        pulled += row[PULL] - pull
        factor = inverse_ridge * (row[PULL] - pull)
        if is_full:
            for j in range(width):
                slopes[j] += factor * values[first + j]
        else:
            for k in range(starts[i], starts[i + 1]):
                slopes[columns[k]] += factor * values[k]
    return n_kept, gap, squares / max(n_moved, 1), pulled
