"""Exact quantiles of values that stay in their partitions."""

from functools import partial
from typing import NamedTuple

import numpy as np

from minrisk.data.lazy import Lazy, sampled, together, total

Array = np.ndarray
_MOST_GATHERED = 2**16


class _Between(NamedTuple):
    """The weight below a range, and the weight at each value in it, unless those are only a selection."""

    below: float
    values: Array
    weights: Array
    is_exact: bool

    def __add__(self, other: "_Between") -> "_Between":  # type: ignore[override]
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        return _thinned(self.below + other.below, values, weights, self.is_exact and other.is_exact)


def _thinned(below: float, values: Array, weights: Array | None, is_exact: bool) -> _Between:
    distinct, positions = np.unique(values, return_inverse=True)
    masses = np.bincount(positions, weights).astype(np.float64)
    if len(distinct) <= _MOST_GATHERED:
        return _Between(below, distinct, masses, is_exact)
    starts = np.arange(0, len(distinct), -(-len(distinct) // _MOST_GATHERED))
    return _Between(below, distinct[starts], np.add.reduceat(masses, starts), False)


def _between(low: float, high: float, values: Array, weights: Array | None) -> _Between:
    is_below, is_inside = values < low, (values >= low) & (values <= high)
    below = np.count_nonzero(is_below) if weights is None else weights[is_below].sum()
    return _thinned(float(below), values[is_inside], None if weights is None else weights[is_inside], True)


def _bracket(guide: _Between, rank: float, margin: float, low: float, high: float) -> tuple[float, float]:
    ends = guide.below + np.cumsum(guide.weights)
    first, last = np.searchsorted(ends, [rank - margin, rank + margin])
    return (
        guide.values[first - 1] if first else low,
        guide.values[last + 1] if last + 1 < len(ends) else high,
    )


def _at_rank(values: Lazy, weights: Lazy | None, weight: float, rank: float) -> float:
    """The sample brackets it, and a pass gathers what lies between. Rarely that is too much, or misses."""
    outer, own = (-np.inf, np.inf), sampled(values)
    low, high = outer
    if own is not None:
        guide = _thinned(0.0, own, sampled(weights), True)
        guide = guide._replace(weights=guide.weights * weight / guide.weights.sum())
        low, high = _bracket(guide, rank, 2.5 * weight / np.sqrt(len(own)), *outer)
    while True:
        found = total(partial(_between, low, high), values, weights)
        ends = found.below + np.cumsum(found.weights)
        if rank < found.below:
            low, high = outer = outer[0], np.nextafter(low, -np.inf)
        elif rank >= found.below + found.weights.sum() and high < outer[1]:
            low, high = outer = np.nextafter(high, np.inf), outer[1]
        elif found.is_exact:
            return float(found.values[np.searchsorted(ends[:-1], rank, "right")])
        else:
            outer = low, high
            low, high = _bracket(found, rank, 8 * np.median(found.weights), low, high)


def at_ranks(values: Array | Lazy, weights: Array | Lazy | None, ranks: Array) -> Array:
    """For each rank, the least value such that more than that much weight lies at or below it."""
    if isinstance(values, Lazy):
        assert not isinstance(weights, np.ndarray)
        weight = len(values) if weights is None else weights.sum()
        return np.array(together(values, partial(_at_rank, values, weights, weight), list(ranks)))
    if weights is None:
        places = np.clip(ranks, 0, len(values) - 1).astype(np.intp)
        return np.partition(values, places)[places]
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order])[:-1], ranks, "right")]]


def quantiles(values: Array | Lazy, weights: Array | Lazy | None, levels: Array) -> Array:
    """NumPy's default quantiles, where an integer weight counts as that many rows."""
    if weights is not None and not np.all(weights == np.round(weights)):
        weights = weights / weights.mean()
    ranks = ((len(values) if weights is None else weights.sum()) - 1) * levels
    # Fractional weights may add up to a whole rank, and rounding must not decide on which side.
    wanted = np.r_[np.floor(ranks), np.floor(ranks) + 1] * (1 + 1e-11)
    below, above = at_ranks(values, weights, wanted).reshape(2, -1)
    return below + (ranks - np.floor(ranks)) * (above - below)
