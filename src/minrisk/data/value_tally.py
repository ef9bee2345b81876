"""The different values of a number, and how much weight each has."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.lazy import Lazy, at_once, sampled, span, total

Array = np.ndarray
MOST_VALUES = 2**16
_TOO_MANY = "too many"


class ValueTally(NamedTuple):
    """counts: of rows. is_whole: whether every weight is a whole number."""

    values: Array
    masses: Array
    counts: Array
    is_whole: bool


def tally_values(x: Array | Lazy, weights: Any) -> ValueTally:
    """Where a partitioned table has too many values, its sample and its two extremes stand for them."""
    if not isinstance(x, Lazy):
        return _tally(x, weights)
    own, own_weights = sampled(x), sampled(weights)
    own = np.empty(0) if own is None else own
    may_be_few = len(np.unique(own)) <= MOST_VALUES
    ends, found = at_once(
        x, lambda: span(x), lambda: total(_few, x, weights, combine=_merged) if may_be_few else _TOO_MANY
    )
    if isinstance(found, ValueTally):
        return found
    own_weights = None if own_weights is None else np.r_[own_weights, [own_weights.min()] * 2]
    return _tally(np.r_[own, ends], own_weights)


def _tally(x: Array, weights: Array | None) -> ValueTally:
    if weights is None:
        values, counts = np.unique(x, return_counts=True)
        return ValueTally(values, counts, counts, True)
    values, positions, counts = np.unique(x, return_inverse=True, return_counts=True)
    is_whole = bool(np.all(weights == np.round(weights)))
    return ValueTally(values, np.bincount(positions, weights), counts, is_whole)


def _few(x: Array, weights: Array | None) -> ValueTally | str:
    found = _tally(x, weights)
    return found if len(found.values) <= MOST_VALUES else _TOO_MANY


def _merged(first: ValueTally | str, second: ValueTally | str) -> ValueTally | str:
    if isinstance(first, str) or isinstance(second, str):
        return _TOO_MANY
    values, positions = np.unique(np.r_[first.values, second.values], return_inverse=True)
    if len(values) > MOST_VALUES:
        return _TOO_MANY
    masses = np.bincount(positions, np.r_[first.masses, second.masses])
    counts = np.bincount(positions, np.r_[first.counts, second.counts])
    return ValueTally(values, masses, counts, first.is_whole and second.is_whole)
