"""Interpolating local fits, so that their number does not grow with the rows.

A fit is smooth in its query and its radius together, but the radius is rough: it follows single rows. So a
cell's polynomial has the radius as one more variable, and a query brings its exact radius where that matters.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from minrisk.runtime.threads import chunks
from minrisk.solvers.local.basis import Monomials, monomials
from minrisk.solvers.local.cloud import Cloud, Distinct

Array = np.ndarray
_MOST_AXES = 4
_SAFETY = 5.0  # Between the nodes, errors are larger than the residuals at them.
DEGREES = {1: (6, 2), 2: (5, 3), 3: (4, 3), 4: (4, 3)}


class Pattern(NamedTuple):
    """Twice as many nodes as monomials, in a cube whose last axis is the radius. The spare ones test the fit.

    `flat` monomials lack the radius. The `solvers` give least-squares coefficients from values at the nodes.
    """

    nodes: Array
    full: Monomials
    flat: Monomials
    full_terms: Array
    flat_terms: Array
    full_solver: Array
    flat_solver: Array
    is_flat: Array


@cache
def pattern(n_axes: int) -> Pattern:
    degree, cost = DEGREES[n_axes]
    full, flat = monomials((1,) * n_axes + (cost,), degree), monomials((1,) * n_axes, degree)
    ratio = np.roots([1.0, *[0.0] * n_axes, -1.0, -1.0]).real.max()  # Its powers spread points evenly.
    count = 2 * full.size
    steps = np.arange(1, count + 1) * ratio ** -np.arange(1.0, n_axes + 2)[:, None]
    nodes = np.cos(np.pi * (steps % 1))
    if n_axes == 1:
        nodes = np.cos(np.pi * np.array([np.linspace(0, 1, count), np.arange(count) * 0.381966 % 1]))
    corners = np.array([*product((-1.0, 1.0), repeat=n_axes + 1)]).T
    nodes = np.hstack([nodes[:, 1:-1], corners])
    terms = full.at(nodes).T, flat.at(nodes).T
    is_flat = full.at(np.append(np.ones(n_axes), 0.0)[:, None])[:, 0] > 0
    return Pattern(nodes, full, flat, *terms, *map(np.linalg.pinv, terms), is_flat)


class Cell(NamedTuple):
    """A polynomial over a node's box, in the `axes` on which it has any width.

    The radius enters as its distance from the polynomial of `radius_coef`, in units of `play`.
    With no play it does not enter. `flags` has the bits of every fit behind the cell.
    """

    axes: Array
    coef: Array
    radius_coef: Array
    play: float
    flags: int


class Surface:
    """Cells are the tree's nodes. Each is made when a query first needs it, from the training rows alone.

    exact(queries, radii): values, queries by columns, and bit flags.
    excess(values, errors): those errors, nodes by columns, as a multiple of what is allowed; or None.
    """

    def __init__(
        self,
        cloud: Cloud,
        mass: float,
        exact: Callable[[Array, Array], tuple[Array, Array]],
        excess: Callable[[Array, Array], float] | None,
        n_columns: int,
    ) -> None:
        self.cloud, self.reach, self.exact, self.excess = cloud, cloud.reach(mass), exact, excess
        self.n_columns = n_columns
        self.cells: dict[int, Cell | None] = {}

    def at(self, found: Distinct) -> tuple[Array, Array]:
        """Values and flags for each row behind these points."""
        count = found.points.shape[1]
        values, flags = np.empty((count, self.n_columns)), np.zeros(count, dtype=np.uint8)
        is_open, radii = np.ones(count, dtype=bool), np.full(count, np.nan)
        if self.excess is not None and not self.cloud.is_small:
            found, parts = self._cells_of(found)
            if rough := [np.arange(part.start, part.stop) for _, cell, part in parts if cell.play]:
                chosen = np.concatenate(rough)
                radii[chosen] = self.reach(found.points.take(chosen, axis=1))
            for node, cell, whole in parts:
                for part in chunks(whole, 4096):
                    values[part], is_open[part] = self._interpolate(
                        node, cell, found.points[:, part], radii[part]
                    )
                flags[whole] = cell.flags
        rest = np.flatnonzero(is_open)
        for part in chunks(slice(0, len(rest)), 2048):
            queries = found.points.take(rest[part], axis=1)
            values[rest[part]], flags[rest[part]] = self.exact(queries, self.reach(queries))
        return values.take(found.positions, axis=0), flags.take(found.positions) if flags.any() else flags[
            :1
        ].repeat(len(found.positions))

    def _cells_of(self, found: Distinct) -> tuple[Distinct, list[tuple[int, Cell, slice]]]:
        """The points in the tree's order, and the slice of them that each cell serves."""
        tree, parts, nodes = self.cloud.tree, [], np.zeros(1, dtype=np.intp)
        if self.cloud.n_axes == 1:
            places, firsts, lasts = found.points[0], tree.lows[:, 0], tree.highs[:, 0]
        else:
            places, firsts, lasts = self.cloud.places(found.points), tree.starts, tree.stops - 1
            order = places.argsort(kind="stable")
            found, places = found.reordered(order), places[order]
        while len(nodes):
            starts, stops = places.searchsorted(firsts[nodes]), places.searchsorted(lasts[nodes], "right")
            needed = [
                (node, slice(start, stop))
                for node, start, stop in zip(nodes.tolist(), starts.tolist(), stops.tolist())
                if start < stop and tree.children[node] and self._is_worth_trying(node)
            ]
            self._make([node for node, _ in needed if node not in self.cells])
            parts += [(node, cell, part) for node, part in needed if (cell := self.cells[node])]
            children = tree.children[[node for node, _ in needed if self.cells[node] is None]]
            nodes = np.sort(np.concatenate([children, children + 1]))
        return found, parts

    def _axes(self, node: int) -> Array:
        return np.flatnonzero(self.cloud.tree.highs[node] > self.cloud.tree.lows[node])

    def _is_worth_trying(self, node: int) -> bool:
        """Whether the node, or one below it, could have fewer fits to make than it has rows."""
        n_fits = pattern(min(len(self._axes(node)), _MOST_AXES)).nodes.shape[1]
        return self.cloud.tree.stops[node] - self.cloud.tree.starts[node] >= 2 * n_fits

    def _make(self, nodes: list[int]) -> None:
        """Try a cell for each node. All their fits are made in one batch."""
        tree, made = self.cloud.tree, dict.fromkeys(nodes)
        nodes = [node for node in nodes if len(self._axes(node)) <= _MOST_AXES]
        if nodes:  # A box wider than its neighbourhoods could hide some of its rows from every node.
            lows, highs = tree.lows[nodes], tree.highs[nodes]
            is_narrow = (highs - lows).max(axis=1) <= 1.5 * self.reach((lows + highs).T / 2)
            nodes = np.array(nodes)[is_narrow].tolist()
        if nodes:
            queries = [self._queries(node) for node in nodes]
            edges = np.cumsum([part.shape[1] for part in queries])[:-1]
            trials = list(map(self._plan, nodes, np.split(self.reach(np.hstack(queries)), edges)))
            values, flags = self.exact(np.hstack(queries), np.concatenate([radii for _, radii in trials]))
            for node, (cell, _), *results in zip(
                nodes, trials, np.split(values, edges), np.split(flags, edges)
            ):
                made[node] = self._test(cell, *results)
        self.cells.update(made)

    def _queries(self, node: int) -> Array:
        axes, low, high = self._axes(node), self.cloud.tree.lows[node], self.cloud.tree.highs[node]
        shares = (pattern(len(axes)).nodes[:-1] + 1) / 2
        queries = np.repeat(low[:, None], shares.shape[1], axis=1)
        queries[axes] += (high - low)[axes, None] * shares
        return queries

    def _plan(self, node: int, radii: Array) -> tuple[Cell, Array]:
        """A cell without its coefficients, and the radii at which to fit: around the nodes' own."""
        axes = self._axes(node)
        shape = pattern(len(axes))
        coef = shape.flat_solver @ radii
        smooth = shape.flat_terms @ coef
        play = float(2.5 * np.abs(radii - smooth).max() + 1e-9 * radii.max())
        tried = smooth + play * shape.nodes[-1]
        is_sound = smooth.min() > 2 * play > 0
        return Cell(axes, coef, coef, play * is_sound, 0), tried if is_sound else radii

    def _test(self, cell: Cell, values: Array, flags: Array) -> Cell | None:
        assert self.excess is not None
        shape, level = pattern(len(cell.axes)), values[0]
        coef = shape.full_solver @ (values - level)
        errors = _SAFETY * (values - level - shape.full_terms @ coef)
        if not (cell.play and self.excess(values, errors) <= 1):
            return None
        coef[0] += level
        cell = cell._replace(coef=coef, flags=int(np.bitwise_or.reduce(flags)))
        if len(cell.axes) > 1:  # Where finding a radius is slow, and h has no corners.
            from_radius = shape.full_terms[:, ~shape.is_flat] @ coef[~shape.is_flat]
            if self.excess(values, errors) + 2 * self.excess(values, from_radius) <= 1:
                return cell._replace(coef=coef[shape.is_flat], play=0.0)
        return cell

    def _interpolate(self, node: int, cell: Cell, queries: Array, radii: Array) -> tuple[Array, Array]:
        """The values, and which queries lie beyond what the cell has tested."""
        low, high = self.cloud.tree.lows[node, :, None], self.cloud.tree.highs[node, :, None]
        shape, is_beyond = pattern(len(cell.axes)), ((queries < low) | (queries > high)).any(axis=0)
        inside = (queries[cell.axes] - low[cell.axes]) * (2 / (high - low)[cell.axes]) - 1
        terms = shape.flat.at(inside)
        if cell.play:
            rise = (radii - cell.radius_coef @ terms) / cell.play
            terms, is_beyond = shape.full.at([*inside, rise]), is_beyond | (np.abs(rise) > 1)
        return terms.T @ cell.coef, is_beyond
