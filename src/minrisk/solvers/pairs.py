"""Sequential minimal optimisation on a kernel matrix, with second-order choice of pairs.

It maximises y'p - p'Kp / 2 over pulls p between `least` and `most`, keeping `shortfalls` = y - Kp.
"""

from typing import Any

import numpy as np

from minrisk.runtime.compiler import inlined, kernel

Array = np.ndarray
_PLACES = 2**20 - 1
_NONE = -(2**63)


@inlined
def _key(value: float, place: int) -> Any:
    """An integer that sorts like the value and carries its place. A maximum of integers vectorises."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~_PLACES) | place


@kernel
def climb_by_pairs(
    matrix: Array,
    diagonal: Array,
    least: Array,
    most: Array,
    level: float,
    share: float,
    most_steps: int,
    pulls: Array,
    shortfalls: Array,
) -> int:
    """Keeps the pulls' sum. Stops at a `share` of the worst violation. `level` is about the intercept."""
    size, rising, falling, step, enough = len(pulls), 0, 0, 0.0, -1.0
    for n_steps in range(most_steps + 1):
        first, second, best = matrix[rising], matrix[falling], _NONE
        for k in range(size):
            shortfall = shortfalls[k] - step * (np.float64(first[k]) - second[k])
            shortfalls[k] = shortfall
            best = max(best, _key(shortfall - level, k) if pulls[k] < most[k] else _NONE)
        if best == _NONE or n_steps == most_steps:
            return n_steps
        rising, best = best & _PLACES, _NONE
        first, top, own = matrix[rising], shortfalls[rising], diagonal[rising]
        for k in range(size):
            excess = top - shortfalls[k]
            gain = (
                excess * excess / (abs(own + diagonal[k] - 2 * np.float64(first[k])) + 1e-12 * own + 1e-300)
            )
            best = max(best, _key(gain, k) if (pulls[k] > least[k]) & (excess > 0) else _NONE)
        if best == _NONE:
            return n_steps
        falling = best & _PLACES
        excess = top - shortfalls[falling]
        enough = max(enough, share * excess)
        if excess < enough and n_steps % 8 == 0:
            return n_steps
        up, down = most[rising] - pulls[rising], pulls[falling] - least[falling]
        step = min(
            excess / (abs(own + diagonal[falling] - 2 * np.float64(first[falling])) + 1e-12 * own + 1e-300),
            up,
            down,
        )
        pulls[rising] = most[rising] if step == up else pulls[rising] + step
        pulls[falling] = least[falling] if step == down else pulls[falling] - step
    return most_steps


@kernel
def climb_singly(
    matrix: Array,
    diagonal: Array,
    least: Array,
    most: Array,
    level: float,
    share: float,
    most_steps: int,
    pulls: Array,
    shortfalls: Array,
) -> int:
    """Without an intercept the sum is free, so the worst violator moves alone."""
    moved, step, enough = 0, 0.0, -1.0
    for n_steps in range(most_steps + 1):
        row, best = matrix[moved], _NONE
        for k in range(len(pulls)):
            shortfall = shortfalls[k] - step * row[k]
            shortfalls[k] = shortfall
            can_move = ((shortfall > 0) & (pulls[k] < most[k])) | ((shortfall < 0) & (pulls[k] > least[k]))
            best = max(best, _key(abs(shortfall), k) if can_move else _NONE)
        if best == _NONE or n_steps == most_steps or abs(shortfalls[best & _PLACES]) < enough:
            return n_steps
        moved = best & _PLACES
        enough = max(enough, share * abs(shortfalls[moved]))
        target = min(
            max(pulls[moved] + shortfalls[moved] / (diagonal[moved] + 1e-300), least[moved]), most[moved]
        )
        step, pulls[moved] = target - pulls[moved], target
    return most_steps


@kernel
def gather(matrix: Array, rows: Array, out: Array) -> None:
    for i in range(len(rows)):
        source, target = matrix[rows[i]], out[i]
        for k in range(len(rows)):
            target[k] = source[rows[k]]


@kernel
def subtract_rows(matrix: Array, rows: Array, factors: Array, out: Array) -> None:
    for i in range(len(rows)):
        source, factor = matrix[rows[i]], factors[i]
        for k in range(len(out)):
            out[k] -= factor * source[k]
