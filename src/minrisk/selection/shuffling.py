"""A shuffle in which each row can find its own place, so that partitions need not talk to each other."""

from typing import Any

import numpy as np

Array = np.ndarray


def class_ranks(classes: Array) -> Array:
    """How many earlier rows have each row's class. Classes are numbered from 0."""
    counts, ranks = np.bincount(classes), np.empty(len(classes), dtype=np.intp)
    order = np.argsort(classes.astype(np.min_scalar_type(len(counts))), kind="stable")
    ranks[order] = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def shuffling_keys(random_state: Any, depth: int = 0) -> Array:
    """A draw from rows that an earlier one picked takes a greater `depth`, or it would follow that one."""
    return np.random.default_rng(random_state).integers(2**63, size=(depth + 1, 3, 2), dtype=np.uint64)[-1]


def shuffled_within(places: Array, ends: Array, keys: Array) -> Array:
    """Each place's new one, in a pack whose stretches end at `ends` and are shuffled each on its own.

    Mixing bits is one-to-one below a power of two. A place that lands beyond its stretch is mixed again.
    """
    sizes = np.diff(ends, prepend=0)
    stretch = np.searchsorted(ends, places, "right")
    bits = np.array([max(size - 1, 1).bit_length() for size in sizes.tolist()], dtype=np.uint64)
    starts = (ends - sizes)[stretch]
    ranks, pending = (places - starts).astype(np.uint64), np.arange(len(places))
    while len(pending):
        mixed, own = ranks[pending], bits[stretch[pending]]
        mask, half = (np.uint64(1) << own) - np.uint64(1), (own + np.uint64(1)) >> np.uint64(1)
        for factor, shift in keys:
            mixed = (mixed * (factor | np.uint64(1)) + shift) & mask
            mixed ^= mixed >> half
        ranks[pending] = mixed
        pending = pending[mixed.view(np.int64) >= sizes[stretch[pending]]]
    return starts + ranks.view(np.int64)
