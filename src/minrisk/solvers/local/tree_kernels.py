"""Compiled work on a k-d tree: building it, and the exact radius of a neighbourhood."""

from typing import Any

import numpy as np

from minrisk.runtime.compiler import in_place, kernel

Array = np.ndarray
_LEAF_ROWS = 32


@kernel
def build(points: Array, order: Array) -> tuple[Array, ...]:
    """A `Tree`'s fields. Each box is tight, and is halved along its longest side.

    Rearranges `points` and `order` in place. With one axis the points must be sorted, and stay so.
    """
    n_axes, n_rows = points.shape
    starts, stops = np.empty(2 * n_rows, np.intp), np.empty(2 * n_rows, np.intp)
    children, axes = np.empty(2 * n_rows, np.intp), np.empty(2 * n_rows, np.intp)
    lows, highs = np.empty((2 * n_rows, n_axes)), np.empty((2 * n_rows, n_axes))
    starts[0], stops[0], node, size = 0, n_rows, 0, 1
    while node < size:
        start, stop, axis = starts[node], stops[node], 0
        for a in range(n_axes):
            low, high = points[a, start], points[a, stop - 1]
            for i in range(start, stop if n_axes > 1 else start):
                low, high = min(low, points[a, i]), max(high, points[a, i])
            lows[node, a], highs[node, a] = low, high
            if high - low > highs[node, axis] - lows[node, axis]:
                axis = a
        middle = (lows[node, axis] + highs[node, axis]) / 2
        children[node], axes[node] = 0, axis
        if stop - start > _LEAF_ROWS and middle < highs[node, axis]:
            cut = _split(points, order, start, stop, axis, middle)
            starts[size], stops[size], starts[size + 1], stops[size + 1] = start, cut, cut, stop
            children[node], size = size, size + 2
        node += 1
    return starts[:size], stops[:size], lows[:size], highs[:size], children[:size], axes[:size]


@in_place
def _split(points: Array, order: Array, start: int, stop: int, axis: int, middle: float) -> int:
    """Put the rows up to `middle` first, and return where the others start."""
    if len(points) == 1:
        while start < stop:
            half = (start + stop) // 2
            start, stop = (half + 1, stop) if points[0, half] <= middle else (start, half)
        return start
    cut = start
    for i in range(start, stop):  # Swapping every row costs less than guessing which.
        is_low = points[axis, i] <= middle
        for a in range(len(points)):
            points[a, cut], points[a, i] = points[a, i], points[a, cut]
        order[cut], order[i] = order[i], order[cut]
        cut += is_low
    return cut


@kernel
def locate(tree: Any, queries: Array) -> Array:
    places = np.empty(len(queries), np.intp)
    for k in range(len(queries)):
        node = 0
        while tree.children[node]:
            child, axis = tree.children[node], tree.axes[node]
            node = child + (queries[k, axis] > tree.highs[child, axis])
        places[k] = tree.starts[node]
    return places


@in_place
def _select(values: Array, masses: Array, size: int, mass: float, guess: float) -> float:
    """The least of the first `size` values, which are not negative, up to which the masses reach `mass`.

    Each pass counts up to a trial value. It compares bits, since maxima of floats do not vectorise.
    """
    bits = values.view(np.int64)
    low, high, total = bits[0], bits[0], 0.0
    for i in range(size):
        low, high, total = min(low, bits[i]), max(high, bits[i]), total + masses[i]
    below, upto, n_passes, stalled = 0.0, total, 0, 0
    while low < high:
        trial = np.float64(guess).view(np.int64)
        if n_passes or not low <= trial < high:
            first, last = np.int64(low).view(np.float64), np.int64(high).view(np.float64)
            trial = np.float64(first + (last - first) * (mass - below) / (upto - below)).view(np.int64)
        trial = low + (high - low) // 2 if stalled > 2 else max(min(trial, high - 1), low)
        counted, under, over, width = 0.0, low, high, upto - below
        for i in range(size):
            is_under, weight = bits[i] <= trial, masses[i]
            counted += weight if is_under else 0.0
            under, over = max(under, bits[i] if is_under else 0), min(over, high if is_under else bits[i])
        if counted >= mass:
            high, upto = under, counted
        else:
            low, below = over, counted
        stalled = stalled + 1 if upto - below > width / 2 and stalled <= 2 else 0
        n_passes += 1
    return np.int64(low).view(np.float64)


@in_place
def _squared_distances(points: Array, size: int, query: Array, out: Array) -> None:
    for i in range(size):
        out[i] = 0.0
    for a in range(len(points)):
        row, at = points[a], query[a]
        for i in range(size):
            out[i] += (row[i] - at) * (row[i] - at)


@in_place
def _box_distances(lows: Array, highs: Array, query: Array, near: Array, far: Array) -> None:
    for j in range(len(near)):
        near[j], far[j] = 0.0, 0.0
    for a in range(len(lows)):
        low, high, at = lows[a], highs[a], query[a]
        for j in range(len(near)):
            near[j] += max(low[j] - at, at - high[j], 0.0) ** 2
            far[j] += max(high[j] - at, at - low[j]) ** 2


@in_place
def _ring(inner: float, outer: float, margin: float) -> tuple[float, float]:
    """Squared radii, widened by a margin and by more than any rounding."""
    inner = max(np.sqrt(inner) * (1 - 1e-12) - margin, 0.0)
    return inner * inner, (np.sqrt(outer) * (1 + 1e-12) + margin) ** 2


@kernel
def find_radii(
    points: Array,
    masses: Array,
    edges: Array,
    leaf_masses: Array,
    lows: Array,
    highs: Array,
    mass: float,
    queries: Array,
    places: Array,
) -> Array:
    """The least distance from each query within which the rows have this mass.

    A radius moves no faster than its query. So for the queries of one place, only a ring of rows around
    their centre is in doubt. It is narrowed first by whole leaves, and then by rows.
    """
    (n_axes, n_rows), n_leaves = points.shape, len(leaf_masses)
    ring, ring_masses, squares = np.empty((n_axes, n_rows)), np.empty(n_rows), np.empty(n_rows)
    near, far = np.empty(n_leaves), np.empty(n_leaves)
    radii, centre, first, inner, outer = np.empty(len(queries)), np.empty(n_axes), 0, -1.0, -1.0
    while first < len(queries):
        last, margin = first + 1, 0.0
        while last < len(queries) and places[last] == places[first]:
            last += 1
        for a in range(n_axes):
            low, high = queries[first, a], queries[first, a]
            for k in range(first, last):
                low, high = min(low, queries[k, a]), max(high, queries[k, a])
            centre[a], margin = (low + high) / 2, margin + (high - low) ** 2
        margin = np.sqrt(margin) * (1 + 1e-6)
        _box_distances(lows, highs, centre, near, far)
        inner = _select(near, leaf_masses, n_leaves, mass, inner)
        inner, outer = _ring(inner, _select(far, leaf_masses, n_leaves, mass, outer), margin)
        size, wanted = 0, mass
        for j in range(n_leaves):
            if far[j] < inner:
                wanted -= leaf_masses[j]
            elif near[j] <= outer:
                start, count = np.uintp(edges[j]), np.uintp(edges[j + 1] - edges[j])
                for a in range(n_axes):
                    for i in range(count):
                        ring[a, np.uintp(size) + i] = points[a, start + i]
                for i in range(count):
                    ring_masses[np.uintp(size) + i] = masses[start + i]
                size += edges[j + 1] - edges[j]
        square = -1.0
        if last - first > 2:
            _squared_distances(ring, size, centre, squares)
            square = _select(squares, ring_masses, size, wanted, square)
            (least, most), n_kept = _ring(square, square, margin), 0
            for i in range(size):
                wanted -= ring_masses[i] * (squares[i] < least)
                ring_masses[n_kept] = ring_masses[i]
                for a in range(n_axes):
                    ring[a, n_kept] = ring[a, i]
                n_kept += (least <= squares[i]) & (squares[i] <= most)
            size = n_kept
        for k in range(first, last):
            _squared_distances(ring, size, queries[k], squares)
            square = _select(squares, ring_masses, size, wanted, square)
            radii[k] = np.sqrt(square)
        first = last
    return radii
