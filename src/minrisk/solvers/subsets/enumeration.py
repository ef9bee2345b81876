"""Every subset of a few candidates at once, in NumPy, which spares a small problem the compiler."""

import numpy as np

from minrisk.solvers.subsets.quadratic import SPANNED
from minrisk.solvers.subsets.reduced import Reduced

Array = np.ndarray
MOST_ENTRIES = 2**22


def _widest_first(reduced: Reduced) -> tuple[Array, list[int]]:
    widths = np.bincount(reduced.owners[1:], minlength=len(reduced.free))
    order = (-widths).argsort(kind="stable")
    return order, widths[order].tolist()


def is_enumerable(reduced: Reduced) -> bool:
    widths = _widest_first(reduced)[1]
    entries = (2**k * width * (1 + sum(widths[k:])) ** 2 for k, width in enumerate(widths))
    return len(widths) < 30 and sum(entries) <= MOST_ENTRIES


def enumerate_subsets(reduced: Reduced, tie: float) -> Array:
    """The members of the best subset of each size. Each candidate doubles a stack of cross-products."""
    order, widths = _widest_first(reduced)
    bit_of = order.argsort()
    slots = np.concatenate((bit_of, [len(bit_of)]))[reduced.owners].argsort(kind="stable")  # The target last.
    stack = reduced.products.take(slots, 0).take(slots, 1)[..., None]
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
    by_size, counts = sizes.argsort(kind="stable"), np.bincount(sizes)
    losses, starts = losses[by_size], counts.cumsum() - counts
    # Of those that tie for the least loss, the first.
    tied = (losses <= (np.minimum.reduceat(losses, starts) + tie).repeat(counts)).nonzero()[0]
    best = by_size[tied[tied.searchsorted(starts)]]
    return best[:, None] >> bit_of & 1 > 0
