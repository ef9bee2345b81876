"""Branch and bound in rounds, which the threads share, the clock can end and Ctrl-C can stop.

Nodes of a round start from the same records and are merged in order, so threads change no result.
"""

from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from minrisk.runtime.progress import Clock
from minrisk.runtime.threads import parallel_map
from minrisk.solvers.subsets.fits import Postponed

Array = np.ndarray
FREE, IN, OUT = 0, 1, 2
_NODES_PER_ROUND = 16


class Node(NamedTuple):
    """The subsets of size `low` to `high` that agree with `states`. `floors` bound their loss, by size."""

    states: Array
    low: int
    high: int
    floors: Array
    hint: Any = None


class Records(NamedTuple):
    """The least loss so far at each size, and the members that have it."""

    values: Array
    members: Array


class Tree(Protocol):
    """is_wide: whether to take the oldest nodes first, which tightens the bound but keeps more of them."""

    tie: float
    is_heavy: bool
    is_wide: bool

    def explore(self, node: Node, records: Records, is_first: bool) -> list[Node]:
        """Search for a moment, improve the records in place, and return the nodes that are left."""


def branch_and_bound(tree: Tree, nodes: list[Node], records: Records, clock: Clock, by_size: bool) -> Array:
    """Improves the records in place, and returns floors by size, which equal them where they are proved.

    `by_size` proves small sizes first, for a search that is not likely to finish.
    """
    edges = [0, *([2, 3, 4, 5, 6, 8, 11, 16, 24] if by_size else []), len(records.values)]
    bands = [
        deque(
            n._replace(low=max(n.low, low), high=min(n.high, stop - 1))
            for n in nodes
            if n.low < stop and n.high >= low
        )
        for low, stop in pairwise(edges)
        if low < min(stop, len(records.values))
    ]

    def floors() -> Array:
        least = records.values.copy()
        for node in (node for band in bands for node in band):
            sizes = slice(node.low, node.high + 1)
            np.minimum(least[sizes], node.floors[sizes], out=least[sizes])
        return np.where(least >= records.values - tree.tie, records.values, least)

    def describe() -> str:
        is_searched = np.isfinite(records.values)
        return f"{np.sum((floors() == records.values) & is_searched)} of {is_searched.sum()} sizes proved"

    def explore(node: Node) -> tuple[list[Node], Records]:
        own = Records(records.values.copy(), records.members.copy())
        return [node] if clock.is_up else tree.explore(node, own, False), own

    for waiting in bands:
        while waiting and not clock.is_up:
            count = min(len(waiting), _NODES_PER_ROUND if tree.is_heavy else 1)
            batch = [waiting.popleft() if tree.is_wide else waiting.pop() for _ in range(count)]
            try:
                explored = parallel_map(explore, batch)
            except Postponed:
                waiting.extend(batch)
                return floors()
            for left, own in explored[::-1]:
                waiting.extend(left)
                better = own.values < records.values - tree.tie
                records.values[better], records.members[better] = own.values[better], own.members[better]
            clock.report(describe)
    return floors()
