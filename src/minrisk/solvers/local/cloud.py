"""The training rows as points in a tree, and how far a neighbourhood reaches."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minrisk.data import storage
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
PAIRS_PER_CHUNK = 2**14  # Of a query and a row. NumPy's temporary arrays then stay in the cache.
_PAIRS_PER_TASK = 2**21


class Tree(NamedTuple):
    """Node 0 has every row. A node has the rows from `starts` to `stops`, in the box from `lows` to `highs`.

    children: the first of two that follow each other, or 0 for a leaf. axes: what tells the two apart.
    """

    starts: Array
    stops: Array
    lows: Array
    highs: Array
    children: Array
    axes: Array


class Distinct(NamedTuple):
    """Different points, a row that has each, and, if rows share any, each row's position among them."""

    points: Array
    rows: Array
    shared: Array | None

    @property
    def positions(self) -> Array:
        return self.to_rows(np.arange(len(self.rows)))

    def to_rows(self, values: Array) -> Array:
        """From a value for each point to one for each row."""
        if self.shared is not None:
            return values.take(self.shared, axis=0)
        spread = np.empty_like(values)
        for column, out in zip(np.atleast_2d(values.T), np.atleast_2d(spread.T)):
            out[self.rows] = column
        return spread

    def reordered(self, order: Array) -> "Distinct":
        moved = Distinct(self.points.take(order, axis=1), order, None)
        shared = None if self.shared is None else moved.positions[self.shared]
        return moved._replace(rows=self.rows[order], shared=shared)


def _sorted(points: Array) -> tuple[Array, Array]:
    """The points by their first axis, and that order. Sorting is four times as fast as argsort."""
    keys, low_bits = np.abs(points[0] - points[0].min()), (1 << points.shape[1].bit_length()) - 1
    order = keys.view(np.int64)  # Such floats sort as their bits do. The last bits carry the row's number.
    order &= ~low_bits
    order |= np.arange(len(keys))
    order.sort()
    order &= low_bits
    ordered = points.take(order, axis=1)
    if (ordered[0, 1:] < ordered[0, :-1]).any():  # Those digits mattered. A merge sort has little left to do.
        order = order[ordered[0].argsort(kind="stable")]
        ordered = points.take(order, axis=1)
    return ordered, order


def distinct(points: Array, others: Sequence[Array] = ()) -> Distinct:
    """Sorted by the first axis. Rows that differ in any of the `others` stay apart."""
    keys, (ordered, order) = [*points, *others], _sorted(points)
    is_new = np.append(True, ordered[0, 1:] != ordered[0, :-1])
    if is_new.all():
        return Distinct(ordered, order, None)
    if len(keys) > 1:
        order = np.lexsort(keys[::-1])
        for key in keys[1:]:
            is_new[1:] |= np.diff(key[order]) != 0
    shared = np.empty_like(order)
    shared[order] = np.cumsum(is_new) - 1
    return Distinct(points.take(order[is_new], axis=1), order[is_new], None if is_new.all() else shared)


def squared_distances(points: Array, queries: Array) -> Array:
    """Queries by points."""
    differences = points[:, None] - queries[..., None]
    return np.einsum("aqn,aqn->qn", differences, differences)


class Cloud:
    """Rows that agree in `points` and `others` are merged, and have their summed `masses`."""

    def __init__(self, points: Array, masses: Array | None, others: Sequence[Array] = ()) -> None:
        found = distinct(points, others)
        self.n_axes, self.size = found.points.shape
        self.is_small = self.size**2 <= 2 * storage.SMALL
        if self.is_small:
            # Until it has freed a block this large, glibc gives each chunk's temporary arrays back to the
            # system, and fetching them again takes as long as the arithmetic.
            np.empty(64 * PAIRS_PER_CHUNK)
            zero, ends = np.zeros(1, dtype=np.intp), (found.points.min(axis=1), found.points.max(axis=1))
            self.tree = Tree(zero, zero + self.size, ends[0][None], ends[1][None], zero, zero)
        else:
            from minrisk.solvers.local.tree_kernels import build

            is_sorted = self.n_axes == 1
            order = np.arange(0 if is_sorted else self.size)
            parts = build(found.points if is_sorted else found.points.copy(), order)
            self.tree, found = Tree(*map(np.copy, parts)), found if is_sorted else found.reordered(order)
        self.found, self.points = found, found.points
        self.is_uniform = masses is None and found.shared is None
        self.masses, self.has_distinct_points = self.pooled(masses), not others

    def pooled(self, values: Array | None) -> Array:
        """The sum of the rows' values at each point; for None, how many rows it has."""
        if self.found.shared is not None:
            return np.bincount(self.found.shared, values, self.size).astype(np.float64, copy=False)
        return np.ones(self.size) if values is None else values.take(self.found.rows)

    def compiles_for(self, n_queries: int) -> bool:
        return not self.is_small or n_queries * self.size > 8 * storage.SMALL

    def share_out(self, work: Callable[[slice], Any], n_queries: int) -> None:
        """Run compiled work on slices of the queries that are each worth a thread's while."""
        parallel_map(work, chunks(slice(0, n_queries), max(_PAIRS_PER_TASK // self.size, 13)))

    def places(self, queries: Array) -> Array:
        """The first row of each query's leaf. Queries with the same place are close together."""
        from minrisk.solvers.local.tree_kernels import locate

        return locate(self.tree, np.ascontiguousarray(queries.T))

    def reach(self, mass: float) -> Callable[[Array], Array]:
        """A function that gives the least distance from each query within which the rows have this mass."""
        mass *= 1 - 1e-11  # Sums of fractions are rounded.
        if self.n_axes == 1:
            return self._reach_on_line(mass)
        return lambda queries: (
            self._search(queries, mass) if self.compiles_for(queries.shape[1]) else self._sort(queries, mass)
        )

    def _reach_on_line(self, mass: float) -> Callable[[Array], Array]:
        """The best of the windows that start at each row is one of the two whose middles are nearest."""
        x = self.points[0]
        if self.is_uniform:
            highs = x[int(np.ceil(mass)) - 1 :]
        else:
            totals = np.cumsum(self.masses)
            ends = totals.searchsorted(totals - self.masses + mass)
            highs = x[ends[: max(ends.searchsorted(self.size), 1)].clip(max=self.size - 1)]
        lows = x[: len(highs)]
        doubled_middles = lows + highs

        def radii(queries: Array) -> Array:
            at = queries[0]
            if len(at) < len(highs) / 10:
                left = doubled_middles.searchsorted(2 * at, "right") - 1
            else:  # Unlike a binary search, np.interp starts where the last query ended.
                left = np.interp(2 * at, doubled_middles, np.arange(float(len(highs)))).astype(np.intp)
            near, far = (
                np.maximum(at - lows.take(k, mode="clip"), highs.take(k, mode="clip") - at)
                for k in (left, left + 1)
            )
            return np.minimum(near, far, out=near)

        return radii

    def _sort(self, queries: Array, mass: float) -> Array:
        squares = np.empty(queries.shape[1])
        for part in chunks(slice(0, len(squares)), max(PAIRS_PER_CHUNK // self.size, 1)):
            distances = squared_distances(self.points, queries[:, part])
            if self.is_uniform:
                squares[part] = np.partition(distances, (last := int(np.ceil(mass)) - 1))[:, last]
            else:
                order, each = distances.argsort(), np.arange(len(distances))
                n_nearer = np.count_nonzero(self.masses[order[:, :-1]].cumsum(axis=1) < mass, axis=1)
                squares[part] = distances[each, order[each, n_nearer]]
        return np.sqrt(squares)

    def _search(self, queries: Array, mass: float) -> Array:
        from minrisk.solvers.local.tree_kernels import find_radii

        places = self.places(queries)
        order = places.argsort(kind="stable")
        places, ordered, radii = places[order], np.ascontiguousarray(queries.T[order]), np.empty(len(order))
        leaves = np.flatnonzero(self.tree.children == 0)
        leaves = leaves[self.tree.starts[leaves].argsort()]
        edges = np.append(self.tree.starts[leaves], self.size)
        boxes = (self.tree.lows[leaves].T.copy(), self.tree.highs[leaves].T.copy())
        rows = (self.points, self.masses, edges, np.add.reduceat(self.masses, edges[:-1]), *boxes)

        def work(part: slice) -> None:
            radii[order[part]] = find_radii(*rows, mass, ordered[part], places[part])

        parallel_map(work, chunks(slice(0, len(order)), 256))
        return radii
