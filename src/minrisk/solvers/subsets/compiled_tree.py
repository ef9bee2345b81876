"""The nodes of a least-squares search, handed to the compiled kernel and back."""

import threading

import numpy as np

from minrisk.solvers.subsets import tree_kernel
from minrisk.solvers.subsets.branching import IN, Node, Records
from minrisk.solvers.subsets.quadratic import minimise
from minrisk.solvers.subsets.reduced import Reduced
from minrisk.solvers.subsets.tree_kernel import HIGH, LOW, Rules, Stack

_STACK_ENTRIES = 2**22
_FIRST_BUDGET, _BUDGET = 2e6, 1e7  # Products; the second is some ten milliseconds.


class CompiledTree:
    is_heavy = is_wide = True

    def __init__(self, reduced: Reduced, tie: float) -> None:
        self.reduced, self.tie, self.local = reduced, tie, threading.local()
        products, slots = reduced.products, np.arange(1, len(reduced.owners))
        full = minimise(products[0, 0] / 2, products[0, 1:], products[1:, 1:], 0.0 * slots, slots, slots)
        self.inverse = None
        if full.is_sound:
            self.inverse = np.block(
                [[np.array([[-2 * full.value]]), full.coef], [full.coef[:, None], full.inverse]]
            )
        is_saturated = len(full.places) < len(slots) and full.value < 1e-8
        widths = np.bincount(reduced.owners[1:])
        self.rules = Rules(widths, reduced.needs, len(full.places) if is_saturated else len(slots) + 1, tie)

    def _space(self) -> tuple[Stack, np.ndarray, np.ndarray]:
        """Each thread's own. Pages that no node reaches are never touched."""
        if not hasattr(self.local, "space"):
            size, count, widest = len(self.reduced.owners), len(self.reduced.free), self.rules.widths.max()
            depth = min(max(_STACK_ENTRIES // size**2, 3), count + 2)
            stack = Stack(
                products=np.empty((depth, size, size)),
                inverses=np.empty((depth, size, size)),
                owners=np.empty((depth, size), dtype=np.intp),
                states=np.empty((depth, count), dtype=np.int8),
                floors=np.empty((depth, count + 1)),
                counts=np.empty((depth, 6), dtype=np.intp),
            )
            self.local.space = stack, np.empty((widest + 1, widest + 1)), np.empty((4, size + 32))
        return self.local.space

    def explore(self, node: Node, records: Records, is_first: bool) -> list[Node]:
        stack, block, work = self._space()
        size, count = len(self.reduced.owners), len(self.reduced.free)
        has_inverse = self.inverse is not None and (
            is_first or node.high > np.count_nonzero(node.states == IN) + 2
        )
        stack.products[0], stack.owners[0], stack.states[0] = self.reduced.products, self.reduced.owners, 0
        stack.floors[0], stack.counts[0] = node.floors, (size, 0, count, node.low, node.high, has_inverse)
        if has_inverse:
            stack.inverses[0] = self.inverse
        budget = _FIRST_BUDGET if is_first else max(_BUDGET, 100.0 * size**2)
        depth = tree_kernel.explore(stack, self.rules, node.states, budget, block, work, *records)
        states, floors = stack.states[:depth].copy(), stack.floors[:depth].copy()
        counts = stack.counts[:depth].tolist()
        return [Node(states[k], counts[k][LOW], counts[k][HIGH], floors[k]) for k in range(depth)]
