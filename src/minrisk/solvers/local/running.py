"""Least squares on a short line, from running sums of powers, in NumPy.

On either side of a query the tricube weight is a polynomial, so a window's sums follow from running sums at
three rows. Powers are taken about the middle of a run of close queries, which costs two or three digits.
"""

from itertools import pairwise

import numpy as np

Array = np.ndarray
_WIDEST_RUN, _WIDEST_CHANGE = 0.6, 0.25  # Of a run's queries and of their radii, in its first radius.
_LEAST_PAIRS = 2**16  # Of a query and a row.
_PAIRS_PER_ENTRY = 12  # So many cost as much as one place in the running sums.
_LEAST_PIVOT = 1e-4  # Of the weight within a run's reach.


def running_squares(
    x: Array, weights: Array, residuals: Array, queries: Array, radii: Array, size: int
) -> tuple[Array, Array, Array] | None:
    """Gradients and Hessians for the first `size` powers of (x - query) / radius, and the windows for which
    they have too few digits. None where visiting the rows is as quick. `x` rises.
    """
    if len(x) * len(queries) < _LEAST_PAIRS or (queries[1:] < queries[:-1]).any():
        return None
    starts = _runs(queries, radii)
    run = np.arange(len(starts) - 1).repeat(np.diff(starts))
    edges = x.searchsorted([queries - radii, queries, queries + radii], "right")
    firsts, lasts = np.minimum.reduceat(edges[0], starts[:-1]), np.maximum.reduceat(edges[2], starts[:-1])
    length, n_powers = int((lasts - firsts).max()) + 1, 8 + 2 * size
    if _PAIRS_PER_ENTRY * length * len(firsts) > len(x) * len(queries):
        return None
    middles, units = (queries[starts[:-1]] + queries[starts[1:] - 1]) / 2, radii[starts[:-1]]
    rows = np.minimum(firsts[:, None] + np.arange(-1, length - 1), lasts[:, None] - 1)
    # A complex number carries a weight and a weighted residual, and one addition serves both.
    totals = np.empty((n_powers, *rows.shape), dtype=np.complex128)
    totals[0] = (weights + 1j * (weights * residuals))[rows]
    totals[0, :, 0] = 0.0
    places = ((x[rows] - middles[:, None]) / units[:, None]).clip(-2, 2).repeat(2, axis=1)
    for lower, higher in pairwise(totals.view(np.float64)):
        np.multiply(lower, places, out=higher)
    totals = totals.cumsum(axis=2, out=totals).reshape(n_powers, -1)
    low, middle, high = totals.take(edges + (run * length - firsts[run]), axis=1).transpose(1, 0, 2)
    sums = np.stack([high - low, high + low - 2 * middle], axis=1).view(np.float64)
    shifts, scales = ((middles[run] - queries) / units[run]).repeat(2), (units[run] / radii).repeat(2)
    for k in range(1, n_powers):  # The binomial theorem, by Pascal's rule.
        sums[k:] += shifts * sums[k - 1 : -1]
    (plain, signed), count, cubes = sums.transpose(1, 0, 2), 2 * size - 1, scales * scales * scales
    sums = plain[:count] - cubes * (
        3 * signed[3:][:count] - cubes * (3 * plain[6:][:count] - cubes * signed[9:])
    )
    for k in range(1, count):
        sums[k:] *= scales
    gradients, powers = sums[:size, 1::2].T, np.arange(size)
    grams = sums[powers + powers[:, None], ::2]
    is_firm = _least_pivots(grams) > _LEAST_PIVOT * high[0].real
    return gradients, grams.transpose(2, 0, 1), np.flatnonzero(~is_firm)


def _runs(queries: Array, radii: Array) -> Array:
    """Where each run starts, and where the last one ends."""
    starts = [0]
    while (first := starts[-1]) < len(queries):
        near = queries.searchsorted(queries[first] + _WIDEST_RUN * radii[first], "right")
        beyond = np.abs(radii[first:near] - radii[first]) > _WIDEST_CHANGE * radii[first]
        starts.append(first + int(beyond.argmax()) if beyond.any() else int(near))
    return np.array(starts)


def _least_pivots(grams: Array) -> Array:
    """Of matrices along the last axis."""
    least = grams[0, 0]
    while len(grams) > 1:
        grams = grams[1:, 1:] - grams[1:, :1] * (grams[:1, 1:] / np.maximum(grams[0, 0], 1e-100))
        least = np.minimum(least, grams[0, 0])
    return least
