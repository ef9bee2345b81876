"""Every subset of a few candidates at once, in NumPy, which spares a small problem the compiler."""

import numpy as np

from minrisk.solvers.subsets.candidates import first_best
from minrisk.solvers.subsets.quadratic import SPANNED
from minrisk.solvers.subsets.reduced import Reduced

Array = np.ndarray
MOST_ENTRIES = 2**22


def _widest_first(reduced: Reduced) -> tuple[Array, Array]:
    widths = np.bincount(reduced.owners[1:], minlength=len(reduced.free))
    order = np.argsort(-widths, kind="stable")
    return order, widths[order]


def is_enumerable(reduced: Reduced) -> bool:
    widths = _widest_first(reduced)[1]
    left = 1 + np.cumsum(widths[::-1])[::-1]
    return len(widths) < 30 and np.sum(2.0 ** np.arange(len(widths)) * widths * left**2) <= MOST_ENTRIES


def enumerate_subsets(reduced: Reduced, tie: float) -> Array:
    """The members of the best subset of each size. Each candidate doubles a stack of cross-products."""
    order, widths = _widest_first(reduced)
    bit_of = np.argsort(order)
    slots = np.r_[1 + np.argsort(bit_of[reduced.owners[1:]], kind="stable"), 0]
    stack = reduced.products[np.ix_(slots, slots)][..., None]
    for width in widths:
        without = stack[width:, width:]
        for _ in range(width):
            row, pivot = stack[0, 1:], stack[0, 0]
            stack = stack[1:, 1:] - row[:, None] * (row / np.where(pivot > SPANNED, pivot, np.inf))
        stack = np.concatenate([without, stack], axis=-1)
    losses, codes = stack[0, 0], np.arange(stack.shape[-1], dtype=np.int32)
    for dependent, needed in bit_of[reduced.needs]:
        losses[(codes >> dependent) & ~(codes >> needed) & 1 > 0] = np.inf
    sizes = np.bitwise_count(codes)
    by_size = np.split(np.argsort(sizes, kind="stable"), np.cumsum(np.bincount(sizes))[:-1])
    best = np.array([some[first_best(-losses[some], tie)] for some in by_size])
    return best[:, None] >> bit_of & 1 > 0
