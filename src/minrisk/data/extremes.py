"""Each term's least and greatest value within groups of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minrisk.data.lazy import sampled, total
from minrisk.data.storage import Storage
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray


def group_extremes(
    storage: Storage, groups: Array, n_groups: int, still_matters: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Uncentred lows and highs, groups by terms; an empty group has the range from inf to -inf.

    Dense columns are first read on a few rows, and read whole only if `still_matters` of those extremes.
    """
    if storage.is_partitioned:
        return _over_partitions(storage, groups, n_groups, still_matters)
    low, high = np.full((n_groups, storage.n_terms), np.inf), np.full((n_groups, storage.n_terms), -np.inf)
    sizes = np.array([np.count_nonzero(groups == group) for group in range(n_groups)])
    present = np.flatnonzero(sizes)
    if storage.sparse is not None:
        low[:, 1:], high[:, 1:] = _sparse_extremes(storage.sparse, groups, sizes)
        low[:, storage.dense_terms], high[:, storage.dense_terms] = np.inf, -np.inf
    for levels, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
        n_levels = levels.stop - levels.start
        cells = np.bincount(groups * np.intp(n_levels) + codes, minlength=n_groups * n_levels)
        counts = cells.reshape(n_groups, n_levels)[present]
        low[present, levels], high[present, levels] = counts == sizes[present, None], counts > 0

    def read(rows: slice, columns: Array | None) -> tuple[Array, Array]:
        values, row_groups = storage.dense_values(rows, columns), groups[rows]
        values = values.astype(np.float64, copy=False)
        parts = [values] if n_groups == 1 else [values[row_groups == group] for group in range(n_groups)]
        if values.shape[1] <= 16:  # NumPy reduces along short rows several times more slowly.
            parts = [np.asfortranarray(part) for part in parts]
        return (
            np.array([part.min(axis=0, initial=np.inf) for part in parts]),
            np.array([part.max(axis=0, initial=-np.inf) for part in parts]),
        )

    if storage.dense is not None:
        stride, terms = max(storage.n_rows // 1000, 1), storage.dense_terms
        low[:, terms], high[:, terms] = read(slice(None, None, stride), None)
        if stride > 1 and len(columns := np.flatnonzero(still_matters(low, high)[terms])):
            blocks = chunks(slice(0, storage.n_rows), max(2**18 // len(columns), 1024))
            lows, highs = zip(
                *parallel_map(
                    lambda rows: read(rows, None if len(columns) == len(terms) else columns), blocks
                )
            )
            low[:, terms[columns]], high[:, terms[columns]] = np.min(lows, axis=0), np.max(highs, axis=0)
    return low, high


def _sparse_extremes(matrix: Any, groups: Array, sizes: Array) -> tuple[Array, Array]:
    shape = (len(sizes), matrix.shape[1])
    values = np.asarray(matrix.data, np.float64).view(np.float64)  # An unpickled dtype slows `at` twentyfold.
    cells = np.repeat(groups.astype(np.intp) * shape[1], np.diff(matrix.indptr)) + matrix.indices
    has_zero = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape) < sizes[:, None]
    low, high = np.where(has_zero, 0.0, np.inf), np.where(has_zero, 0.0, -np.inf)
    np.minimum.at(low.ravel(), cells, values)
    np.maximum.at(high.ravel(), cells, values)
    return low, high


def _over_partitions(
    storage: Any, groups: Any, n_groups: int, still_matters: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """The sample's extremes lie within the whole's, and mostly settle the question without a pass."""
    matters = np.ones(storage.n_terms, dtype=bool)
    if (own := sampled(storage.local)) is not None:
        found = group_extremes(own.flattened(), sampled(groups), n_groups, still_matters)
        if not (matters := still_matters(*found))[1:].any():
            return found
    return total(
        lambda part, numbers: group_extremes(part.flattened(), numbers, n_groups, lambda *_: matters),
        storage.local,
        groups,
        combine=lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    )
