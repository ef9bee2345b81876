"""One epoch of coordinate ascent on the dual of a ridge problem with a cornered loss."""

import numpy as np

from minrisk.data.kernels import Sparse
from minrisk.runtime.compiler import inlined, kernel
from minrisk.runtime.memory import prefetch
from minrisk.solvers.gram_descent import shuffle

Array = np.ndarray
# What is known of a row lies together, so that a visit in random order misses the cache once.
PULL, LEAST, MOST, TARGET, SOFTNESS, NORM = range(6)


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
def epoch(
    sparse: Sparse,
    rows: Array,
    active: Array,
    inverse_ridge: float,
    stiffness: float,
    margin: float,
    random_state: Array,
    coef: Array,
) -> tuple[int, float, float]:
    """Visit the `active` rows in random order, keeping coef[1:] = inverse_ridge * X' pulls.

    The intercept, coef[0], moves by `stiffness` times each change of a pull. Rows that press on a bound by
    more than `margin` leave `active`. Returns how many stay, the gap met on the way, and the mean squared
    residual of the rows that moved.
    """
    starts, columns, values = sparse
    slopes, intercept, flat = coef[1:], coef[0], rows.ravel()
    shuffle(active, random_state)
    n_kept, n_moved, gap, squares = 0, 0, 0.0, 0.0
    for place in range(len(active)):
        if place + 12 < len(active):
            later, next_up = np.intp(active[place + 12]), np.intp(active[place + 3])
            _fetch(starts, later, later)
            _fetch(flat, 6 * later, 6 * later + 5)
            _fetch(columns, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
            _fetch(values, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
        i = active[place]
        row, score = rows[i], 0.0
        for k in range(starts[i], starts[i + 1]):
            score += values[k] * slopes[columns[k]]
        pull = row[PULL]
        shortfall = row[TARGET] - score - intercept - row[SOFTNESS] * pull
        room = (row[MOST] if shortfall > 0 else row[LEAST]) - pull
        if room != 0 or abs(shortfall) <= margin:
            active[n_kept] = i
            n_kept += 1
        if room == 0 or shortfall == 0:
            continue
        loosest = min(abs(room), abs(shortfall) / row[SOFTNESS])
        gap += loosest * (abs(shortfall) - 0.5 * row[SOFTNESS] * loosest)
        squares, n_moved = squares + shortfall * shortfall, n_moved + 1
        step = shortfall / (inverse_ridge * row[NORM] + stiffness + row[SOFTNESS])
        row[PULL] = min(max(pull + step, row[LEAST]), row[MOST])
        intercept += stiffness * (row[PULL] - pull)
        factor = inverse_ridge * (row[PULL] - pull)
        for k in range(starts[i], starts[i + 1]):
            slopes[columns[k]] += factor * values[k]
    coef[0] = intercept
    return n_kept, gap, squares / max(n_moved, 1)
