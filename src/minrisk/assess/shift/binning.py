"""Sorting a column's numbers into bins between its quantiles."""

import numpy as np
from scipy.special import ndtr

from minrisk.runtime.threads import chunks

Array = np.ndarray
_QUANTILES = ndtr(np.linspace(-3.1, 3.1, 63))
_UNSURE, _HALF = 255, 2**15
_LEAST_LOOKED_UP = 2**20  # Comparisons.


def quantile_bins(values: Array) -> tuple[Array, Array]:
    """The edges, and how many values each of their `bins` has."""
    known = np.sort(values)
    known = known[: known.searchsorted(np.nan)]
    edges = known[(_QUANTILES * len(known)).astype(np.intp)] if len(known) else known
    if len(tied := edges[1:][edges[1:] == edges[:-1]]):  # A heap of equal values gets a bin of its own.
        edges = np.unique(np.concatenate([edges, np.nextafter(tied, -np.inf)]))
    totals = np.concatenate([[0], known.searchsorted(edges, "right"), [len(known), len(values)]])
    return edges, totals[1:] - totals[:-1]


def bins(values: Array, edges: Array) -> Array:
    """How many edges lie below each value. NaN gets a last bin of its own.

    For most values a table gives that from the leading bits of their distance to the middle edge.
    """
    if len(values) * len(edges) < _LEAST_LOOKED_UP:
        return _by_comparing(values, edges)
    middle = edges[len(edges) // 2]
    of_edges = _leading_bits(edges, middle)
    table, below = np.empty(2 * _HALF, np.uint8), of_edges >= _HALF
    # On either side of the middle, the bits rise with the distance.
    for side, marks, sign in (
        (table[:_HALF], of_edges[~below], 1),
        (table[_HALF:], of_edges[below][::-1], -1),
    ):
        lengths = np.diff(marks % _HALF, prepend=0, append=_HALF)
        side[:] = (below.sum() + sign * np.arange(len(lengths))).astype(np.uint8).repeat(lengths)
        side[0] = side[_leading_bits(np.array([np.inf]), 0.0)[0] :] = _UNSURE
    table[of_edges] = _UNSURE
    codes = table.take(_leading_bits(values, middle))
    unsure = (codes == _UNSURE).nonzero()[0]
    codes[unsure] = _by_comparing(values[unsure], edges)
    return codes


@np.errstate(all="ignore")
def _leading_bits(values: Array, middle: float) -> Array:
    """The sign, the exponent and seven more."""
    return np.right_shift((values - middle).astype(np.float32).view(np.uint32), 16, dtype=np.intp)


def _by_comparing(values: Array, edges: Array) -> Array:
    """Three times as fast as a binary search."""
    codes, edges = np.empty(len(values), np.uint8), np.concatenate([edges, [np.inf]])[:, None]
    for part in chunks(slice(0, len(values)), 8192):
        np.add.reduce((values[part] <= edges).view(np.uint8), dtype=np.uint8, out=codes[part])
    return len(edges) - codes
