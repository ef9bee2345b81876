"""Interpolating local fits, so that their number does not grow with the rows."""

from collections.abc import Callable

import numpy as np

from minrisk.runtime.threads import chunks
from minrisk.solvers.local.cells import Box, Cell, pattern, plan
from minrisk.solvers.local.cloud import Cloud, Distinct

Array = np.ndarray
_MOST_AXES = 4
_SAFETY = 6.0  # Between the nodes, errors are larger than the residuals at them.
_WIDEST = 1.3  # A cell's longest side, in radii.


class Surface:
    """Cells are the tree's nodes. Each is made when a query first needs it, from the training rows alone.

    exact(queries, radii, for_cell): values, queries by columns, and bit flags.
    excess(values, errors): those errors, nodes by columns, as a multiple of what is allowed; or None.
    """

    def __init__(
        self,
        cloud: Cloud,
        mass: float,
        exact: Callable[[Array, Array, bool], tuple[Array, Array]],
        excess: Callable[[Array, Array], float] | None,
        n_columns: int,
    ) -> None:
        self.cloud, self.reach, self.exact, self.excess = cloud, cloud.reach(mass), exact, excess
        self.n_columns = n_columns
        self.tried: dict[int, Cell | int] = {}  # For a failure, how many levels below are hopeless too.

    def at(self, found: Distinct) -> tuple[Array, Array]:
        """Values and flags for each row behind these points."""
        count = found.points.shape[1]
        values, flags = np.empty((count, self.n_columns)), np.zeros(count, dtype=np.uint8)
        is_open = np.ones(count, dtype=bool)
        if self.excess is not None and not self.cloud.is_small:
            found, parts = self._cells_of(found)
            rough = [found.points[:, part] for cell, part in parts if cell.play]
            radii, taken = self.reach(np.hstack(rough)) if rough else np.empty(0), 0
            for cell, whole in parts:
                for part in chunks(whole, 8192):
                    given, taken = taken, taken + (part.stop - part.start) * bool(cell.play)
                    values[part], is_open[part] = cell.at(found.points[:, part], radii[given:taken])
                flags[whole] = cell.flags
        rest = np.flatnonzero(is_open)
        for part in chunks(slice(0, len(rest)), 2048):
            queries = found.points.take(rest[part], axis=1)
            values[rest[part]], flags[rest[part]] = self.exact(queries, self.reach(queries), False)
        values = found.to_rows(values)
        return values, found.to_rows(flags) if flags.any() else np.zeros(len(values), dtype=np.uint8)

    def _cells_of(self, found: Distinct) -> tuple[Distinct, list[tuple[Cell, slice]]]:
        """The points in the tree's order, and the slice of them that each cell serves."""
        tree, parts = self.cloud.tree, []
        if self.cloud.n_axes == 1:
            places, firsts, lasts = found.points[0], tree.lows[:, 0], tree.highs[:, 0]
        else:
            places, firsts, lasts = self.cloud.places(found.points), tree.starts, tree.stops - 1
            order = places.argsort(kind="stable")
            found, places = found.reordered(order), places[order]
        waiting = {0: 0}  # By node, how many levels are still to be passed over.
        while waiting:
            nodes = np.array([*waiting])
            starts, stops = places.searchsorted(firsts[nodes]), places.searchsorted(lasts[nodes], "right")
            needed = {
                node: slice(start, stop)
                for node, start, stop in zip(waiting, starts.tolist(), stops.tolist())
                if start < stop and tree.children[node] and self._is_worth_trying(node)
            }
            self._make([node for node in needed if node not in self.tried and not waiting[node]])
            outcomes = {node: waiting[node] - 1 if waiting[node] else self.tried[node] for node in needed}
            waiting = {}
            for node, outcome in outcomes.items():
                if isinstance(outcome, Cell):
                    parts.append((outcome, needed[node]))
                else:
                    waiting |= {(child := int(tree.children[node])): outcome, child + 1: outcome}
        return found, parts

    def _axes(self, node: int) -> Array:
        return (self.cloud.tree.highs[node] > self.cloud.tree.lows[node]).nonzero()[0]

    def _is_worth_trying(self, node: int) -> bool:
        """Whether the node, or one below it, could have far fewer fits to make than it has rows."""
        n_fits = pattern(min(len(self._axes(node)), _MOST_AXES)).nodes.shape[1]
        return self.cloud.tree.stops[node] - self.cloud.tree.starts[node] >= 2 * n_fits

    def _make(self, nodes: list[int]) -> None:
        """Try a cell for each node. All their fits are made in one batch."""
        tree = self.cloud.tree
        outcomes: dict[int, Cell | int] = dict.fromkeys(nodes, 0)
        nodes = [node for node in nodes if len(self._axes(node)) <= _MOST_AXES]
        if nodes:  # A box wider than its neighbourhoods could hide some of its rows from every node.
            lows, highs = tree.lows[nodes], tree.highs[nodes]
            is_narrow = (highs - lows).max(axis=1) <= _WIDEST * self.reach((lows + highs).T / 2)
            nodes = np.array(nodes)[is_narrow].tolist()
        if nodes:
            boxes = [
                Box(tree.lows[node, :, None], tree.highs[node, :, None], self._axes(node)) for node in nodes
            ]
            queries = [box.nodes() for box in boxes]
            edges, joined = np.cumsum([part.shape[1] for part in queries])[:-1], np.hstack(queries)
            plans = list(map(plan, boxes, np.split(self.reach(joined), edges)))
            values, flags = self.exact(joined, np.concatenate([radii for _, radii in plans]), True)
            for node, (cell, _), *fits in zip(nodes, plans, np.split(values, edges), np.split(flags, edges)):
                outcomes[node] = self._test(cell, *fits)
        self.tried.update(outcomes)

    def _test(self, cell: Cell, values: Array, flags: Array) -> Cell | int:
        assert self.excess is not None
        n_axes, level = len(cell.box.axes), values[0]
        shape = pattern(n_axes)
        coef = shape.full_solver @ (values - level)
        errors = _SAFETY * (values - level - shape.full_terms @ coef)
        excess = self.excess(values, errors) if cell.play else np.nan
        if not excess <= 1:  # Halving every side divides the error by about 2^4.
            return int(min(np.log2(excess) * n_axes / 4, n_axes + (n_axes > 1))) if excess > 1 else 0
        coef[0] += level
        cell = cell._replace(coef=coef, flags=int(np.bitwise_or.reduce(flags)))
        from_radius = shape.full_terms[:, ~shape.is_flat] @ coef[~shape.is_flat]
        if excess + 1.5 * self.excess(values, from_radius) <= 1:
            return cell._replace(coef=coef[shape.is_flat], play=0.0)
        return cell
