"""Newton's step for the free rows of a kernel machine's dual. It bends at each bound that it meets.

With K = LL' among those rows, a step d is straight in the coordinates L'd. There, holding one more row still
is a projection, so one factor serves every bend.
"""

import numpy as np

from minrisk.runtime.compiler import in_place, kernel
from minrisk.runtime.vector_math import dot

Array = np.ndarray


def lower_factor(square: Array, rounding: float) -> Array | None:
    """With as little more on the diagonal as makes one exist. Overwrites the diagonal."""
    diagonal = square.diagonal().copy()
    for shift in max(20 * rounding, 1e-11) * 30.0 ** np.arange(4):
        np.fill_diagonal(square, (1 + shift) * diagonal)
        try:
            return _cholesky(square)
        except np.linalg.LinAlgError:
            continue
    return None


@kernel
def _cholesky(square: Array) -> Array:
    """SciPy's and NumPy's hold Python's lock, so folds would take turns."""
    return np.linalg.cholesky(square)


@kernel
def follow_step(
    lower: Array, least: Array, most: Array, keeps_sum: bool, slope: Array, basis: Array, pulls: Array
) -> int:
    """Moves `pulls`, and returns the bends. `basis` is room for a row for each. Overwrites `slope`."""
    size, n_held = len(pulls), 0
    step = np.empty(size)
    _solve(lower, 0, slope)
    if keeps_sum:
        for k in range(size):
            basis[0, k] = 1.0
        _hold(lower, 0, basis, 0, slope)
        n_held = 1
    for n_free in range(size, n_held, -1):
        _solve_transposed(lower, slope, step)
        excess, length, blocking = 0.0, 1.0, -1
        for k in range(size):
            excess += step[k] if least[k] < pulls[k] < most[k] else 0.0
        for k in range(size):  # Rounding must not move a held row, nor the sum.
            step[k] = step[k] - keeps_sum * excess / n_free if least[k] < pulls[k] < most[k] else 0.0
            room = (most[k] if step[k] > 0 else least[k]) - pulls[k]
            if abs(room) < length * abs(step[k]):
                length, blocking = room / step[k], k
        for k in range(size):
            pulls[k] = min(max(pulls[k] + length * step[k], least[k]), most[k])
            slope[k] *= 1 - length
        if blocking < 0:
            break
        pulls[blocking] = most[blocking] if step[blocking] > 0 else least[blocking]
        if n_held == len(basis):
            break
        for k in range(size):
            basis[n_held, k] = k == blocking
        _hold(lower, blocking, basis, n_held, slope)
        n_held += 1
    return n_held


@in_place
def _hold(lower: Array, first: int, basis: Array, place: int, slope: Array) -> None:
    """Turns the condition at `place`, zero before `first`, into a row of the orthonormal basis."""
    new = basis[place]
    _solve(lower, first, new)
    for earlier in range(place):
        _remove_part(basis[earlier], new)
    scale = 1 / np.sqrt(dot(new, new))
    for k in range(len(new)):
        new[k] *= scale
    _remove_part(new, slope)


@in_place
def _remove_part(unit: Array, vector: Array) -> None:
    part = dot(unit, vector)
    for k in range(len(vector)):
        vector[k] -= part * unit[k]


@in_place
def _solve(lower: Array, first: int, vector: Array) -> None:
    for i in range(first, len(vector)):
        vector[i] = (vector[i] - dot(lower[i, first:i], vector[first:i])) / lower[i, i]


@in_place
def _solve_transposed(lower: Array, vector: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = vector[k]
    for i in range(len(out) - 1, -1, -1):
        row = lower[i]
        value = out[i] = out[i] / row[i]
        for k in range(i):
            out[k] -= value * row[k]
