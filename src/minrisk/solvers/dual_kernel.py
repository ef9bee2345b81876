"""Epochs of coordinate ascent on the dual of a ridge problem with a cornered loss."""

import numpy as np

from minrisk.data.kernels import Sparse
from minrisk.runtime.compiler import in_place, inlined, kernel, scratch
from minrisk.runtime.memory import prefetch
from minrisk.solvers.gram_descent import shuffle

Array = np.ndarray
# What is known of a row lies together, so that a visit in random order misses the cache once.
PULL, LEAST, MOST, TARGET, SOFTNESS, NORM = range(N_FIELDS := 6)
_CACHED_ENTRIES, _RUN_ENTRIES, _RUN = 2**16, 2**20, 8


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
    enough: tuple[float, float, float],
    random_state: Array,
    coef: Array,
) -> tuple[int, float, float]:
    """Until one meets a gap that is `enough`, or a check is due. Returns the visits, that gap and a margin.

    enough: a gap; another, which grows as the dual objective rises; and by what share of the rise.
    """
    visits, met, slopes, excess = 0, 0.0, scratch(len(coef) - 1, 0.0), 0.0
    fixed, growing, share = enough
    order, runs, stays = np.empty_like(active), np.empty_like(active), np.empty(len(rows), dtype=np.bool_)
    is_long = len(sparse.columns) >= 16 * len(rows)  # Sparse rows of many entries move one another least.
    for j in range(len(slopes)):
        slopes[j] = coef[j + 1]
    for i in range(len(rows)):
        excess += rows[i, PULL]
    for n_epochs in range(1, 200):
        is_far = len(active) * len(sparse.values) > _CACHED_ENTRIES * len(rows)
        # Scattered rows come from memory at half the speed of neighbours.
        run = _RUN if is_long and len(active) * len(sparse.values) > _RUN_ENTRIES * len(rows) else 1
        _deal(active, run, random_state, runs, order)
        met, rise, square, pulled = _epoch(
            sparse,
            rows,
            order[: len(active)],
            inverse_ridge,
            stiffness,
            margin,
            is_far,
            stays,
            slopes,
            coef[0],
        )
        visits, active = visits + len(active), active[: _keep(stays, active)]
        margin = (1 if is_long else 2) * np.sqrt(square)
        excess, growing = excess + pulled, growing + share * rise
        coef[0] += stiffness * (pulled + excess)
        if met <= max(fixed, growing) or n_epochs * len(active) > 6 * len(rows):
            break
    for j in range(len(slopes)):
        coef[j + 1] = slopes[j]
    return visits, met, margin


@in_place
def _deal(active: Array, run: int, random_state: Array, runs: Array, order: Array) -> None:
    """Fills `order` with runs of neighbours in `active`, shuffled. `runs` is working space."""
    n_runs, place = (len(active) + run - 1) // run, 0
    for k in range(n_runs):
        runs[k] = k * run
    shuffle(runs[:n_runs], random_state)
    for k in range(n_runs):
        for source in range(runs[k], min(runs[k] + run, len(active))):
            order[place] = active[source]
            place += 1


@in_place
def _keep(stays: Array, active: Array) -> int:
    n_kept = 0
    for i in active:
        active[n_kept] = i
        n_kept += stays[i]
    return n_kept


@in_place
def _epoch(
    sparse: Sparse,
    rows: Array,
    order: Array,
    inverse_ridge: float,
    stiffness: float,
    margin: float,
    is_far: bool,
    stays: Array,
    slopes: Array,
    intercept: float,
) -> tuple[float, float, float, float]:
    """Visit the rows in `order`, keeping slopes = inverse_ridge * X' pulls.

    The intercept moves by `stiffness` times each change of a pull. A row `stays` unless it presses on a bound
    by more than `margin`. Returns the gap met on the way, the rise of the dual objective, the mean squared
    residual of the rows that moved, and the sum of those changes.
    """
    starts, columns, values = sparse
    is_full = len(columns) == 0  # Then every row has every term in order, and its loops vectorise.
    stride = 1.5 if is_full else 1.0  # Dense rows are alike, and then overshooting saves epochs.
    n_moved, gap, rise, squares, pulled = 0, 0.0, 0.0, 0.0, 0.0
    for place in range(len(order)):
        if is_far and place + 12 < len(order):
            later, next_up = np.intp(order[place + 12]), np.intp(order[place + 3])
            _fetch(starts, later, later)
            _fetch(rows, N_FIELDS * later, N_FIELDS * later + N_FIELDS - 1)
            if not is_full:
                _fetch(columns, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
            _fetch(values, np.intp(starts[next_up]), np.intp(starts[next_up + 1]))
        i = order[place]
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
        stays[i] = (room != 0) | (abs(shortfall) <= margin)
        if room == 0 or shortfall == 0:
            continue
        loosest = min(abs(room), abs(shortfall) / row[SOFTNESS])
        gap += loosest * (abs(shortfall) - 0.5 * row[SOFTNESS] * loosest)
        squares, n_moved = squares + shortfall * shortfall, n_moved + 1
        bend = inverse_ridge * row[NORM] + stiffness + row[SOFTNESS]
        row[PULL] = min(max(pull + stride * shortfall / bend, row[LEAST]), row[MOST])
        step = row[PULL] - pull
        pulled, rise, factor = (
            pulled + step,
            rise + step * (shortfall - 0.5 * bend * step),
            inverse_ridge * step,
        )
        if is_full:
            for j in range(width):
                slopes[j] += factor * values[first + j]
        else:
            for k in range(starts[i], starts[i + 1]):
                slopes[columns[k]] += factor * values[k]
    return gap, rise, squares / max(n_moved, 1), pulled
