"""Passes over columns of counts, or of presence: each class's totals, and their products with slopes."""

from functools import reduce
from math import prod
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data.class_moments import Labelled
from minrisk.data.numbers import NotFinite, Numbers
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
_CHUNK_ENTRIES, _HUGE_PAGE = 2**17, 2**21


class Cleaned(NamedTuple):
    """Rows by columns, dense or sparse: the counts with 0 for a gap, and 1 at the gaps if there are any."""

    counts: Any
    gaps: Any

    def count_gaps(self, n_missing: Array) -> None:
        if self.gaps is not None:
            n_missing += self.gaps.sum(axis=0).astype(np.int64)


def aligned_zeros(*shape: int) -> Array:
    """On a cache line, or if large on huge pages, which spare random access most misses and faults."""
    size = prod(shape)
    boundary = _HUGE_PAGE if 8 * size > _HUGE_PAGE // 2 else 64
    room = np.zeros(size + 2 * boundary // 8)
    return room[-room.ctypes.data % boundary // 8 :][:size].reshape(shape)


def cleaned(numbers: Numbers, rows: slice, presence: bool) -> Cleaned:
    """With `presence` a count is 1 where the value is positive. Otherwise none may be negative."""
    block = numbers.block(rows)

    def shaped(entries: Array) -> Any:
        if not numbers.is_sparse:
            return entries
        return scipy.sparse.csr_array((entries, block.indices, block.indptr), block.shape)

    values, gaps = block.data if numbers.is_sparse else block, None
    if np.isnan(low := values.min(initial=0.0)):
        gaps, values = shaped(1.0 * np.isnan(values)), np.where(np.isnan(values), 0.0, values)
        low = values.min()
    if values.max(initial=0.0) == np.inf or low == -np.inf or (low < 0 and not presence):
        raise NotFinite
    return Cleaned(shaped((values > 0).astype(np.float64) if presence else values), gaps)


def _for_kernels(numbers: Numbers, rows: slice) -> tuple[Any, Array]:
    """The rows, and room to look for duplicate entries, whose pages cost nothing until they are used."""
    sparse = numbers.compiled.sparse
    return sparse._replace(starts=sparse.starts[rows.start : rows.stop + 1]), np.zeros(
        numbers.width, np.int32
    )


def _by_class(labelled: Labelled, block: Any) -> Array:
    y, weights, n_classes = labelled
    if scipy.sparse.issparse(block):
        lengths = np.diff(block.indptr)
        values = block.data if weights is None else block.data * np.repeat(weights, lengths)
        cells = np.repeat(y * block.shape[1], lengths) + block.indices
        return np.bincount(cells, values, n_classes * block.shape[1]).reshape(n_classes, -1)
    members = np.zeros((n_classes, len(y)))
    members[y, np.arange(len(y))] = 1.0 if weights is None else weights
    return members @ block


def class_counts(numbers: Numbers, labelled: Labelled, presence: bool) -> tuple[Array, Array | None, Array]:
    """The weighted counts and the weight of any gaps, classes by columns; and each column's gaps."""
    shape = (labelled.n_classes, numbers.width)

    def block(rows: slice) -> tuple[Array, Any, Array]:
        counts, n_missing = aligned_zeros(*shape), np.zeros(numbers.width, dtype=np.int64)
        absent: Any = 0.0
        if numbers.is_sparse and not numbers.is_small:
            from minrisk.data.count_kernels import add_counts

            sparse, last_row = _for_kernels(numbers, rows)
            if add_counts(sparse, *labelled.take(rows).for_kernels(), presence, last_row, counts):
                return counts, absent, n_missing
            counts[:] = 0.0
        size = numbers.rows_per(max(_CHUNK_ENTRIES, 4 * counts.size))
        for part in chunks(rows, size if numbers.is_sparse else min(size, 2**20 // len(counts))):
            found = cleaned(numbers, part, presence)
            counts += _by_class(labelled.take(part), found.counts)
            found.count_gaps(n_missing)
            if found.gaps is not None:
                absent += _by_class(labelled.take(part), found.gaps)
        return counts, absent, n_missing

    counts, absent, n_missing = zip(*parallel_map(block, numbers.split(shape[0] * shape[1])))
    for part in counts[1:]:
        np.add(counts[0], part, out=counts[0])
    if not np.isfinite(counts[0].sum()):
        raise NotFinite
    return counts[0], reduce(add, absent) if any(map(np.any, n_missing)) else None, reduce(add, n_missing)


def empty_slopes(width: int, n_outputs: int) -> Array:
    """Columns by outputs, padded as `add_count_scores` needs: one line of the cache serves a column."""
    return aligned_zeros(width, 1 if n_outputs == 1 else -(-n_outputs // 4) * 4)


def add_count_scores(
    numbers: Numbers, rows: slice, presence: bool, slopes: Array, at_gaps: Array | None, out: Array
) -> Array | None:
    """out += (counts @ slopes)' + at_gaps @ gaps'. Returns each column's number of gaps, if there are any."""
    if numbers.is_sparse and not numbers.is_small:
        from minrisk.data.count_kernels import count_scores

        (sparse, last_row), scores = _for_kernels(numbers, rows), np.empty((slopes.shape[1], out.shape[1]))
        if count_scores(sparse, slopes, presence, last_row, scores):
            out += scores[: len(out)]
            return None
    n_missing = np.zeros(numbers.width, dtype=np.int64)
    for part in chunks(rows, numbers.rows_per(_CHUNK_ENTRIES)):
        found, own = (
            cleaned(numbers, part, presence),
            out[:, part.start - rows.start : part.stop - rows.start],
        )
        own += (found.counts @ slopes).T[: len(out)]
        found.count_gaps(n_missing)
        if found.gaps is not None and at_gaps is not None:
            own += at_gaps @ found.gaps.T
    return n_missing
