"""The model matrix of a partitioned table: its layout here, and its rows in their partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.by_column import compressed_columns
from minrisk.data.lazy import Lazy, lazily, total
from minrisk.data.moments import Moments, far_from_zero, measure, merge_weighed
from minrisk.data.storage import Storage

Array = np.ndarray


@dataclass
class PartitionedStorage(Storage):
    """uncentred: each partition's `Storage`, before these `centres` apply. few: some rows, for their layout.

    `dense` and `codes` are lazy, so that code which would walk the rows fails.
    """

    uncentred: Any = None
    few: Any = None
    is_partitioned = True

    @classmethod
    def of(cls, local: Lazy, few: Storage, n_rows: int) -> "PartitionedStorage":
        parts = {name: local for name in ("dense", "codes") if getattr(few, name) is not None}
        fields: dict[str, Any] = vars(few) | parts | {"n_rows": n_rows, "averaged": ()}
        return cls(**fields, uncentred=local, few=few)

    @property
    def is_small(self) -> bool:
        return False

    @property
    def local(self) -> Lazy:
        return lazily(Storage.centred_on, self.uncentred, self.term_centres())

    def derived(self, change: Callable[[Storage], Storage]) -> "PartitionedStorage":
        few = change(self.few.centred_on(self.term_centres()))
        return self.of(lazily(change, self.local), few, self.n_rows)

    def take(self, rows: Any) -> "PartitionedStorage":
        """By a lazy mask."""
        return replace(
            self, uncentred=lazily(_marked, self.uncentred, rows), n_rows=int(np.count_nonzero(rows))
        )

    def flattened(self) -> Storage:
        return self.derived(Storage.flattened) if self.patches else self

    def with_dense(self, terms: Array) -> Storage:
        return self.of(self.uncentred, self.few.with_dense(terms), self.n_rows)

    def measured(self, weights: Lazy | None, moments: Moments | None = None) -> tuple[Storage, Moments]:
        """As `measure`, which takes a pass unless the moments are known."""
        if moments is None:
            moments = total(_weighed_moments, self.uncentred, weights, combine=merge_weighed)[1]
            # The partitions' means of a constant indicator differ by rounding.
            is_flat = (np.abs(moments.mean - 1) < 1e-12) & (moments.variance < 1e-24)
            is_flat[self.dense_terms] = False
            moments.variance[is_flat] = 0.0
        centres, centred = np.zeros(self.n_terms), np.r_[self.dense_terms, far_from_zero(self, *moments)]
        centres[centred] = moments.mean[centred]
        return self.centred_on(centres), moments


def _marked(storage: Storage, mask: Array) -> Storage | None:
    return storage.take(np.flatnonzero(mask)) if mask.any() else None


def _weighed_moments(storage: Storage, weights: Array | None) -> tuple[float, Moments]:
    return storage.n_rows if weights is None else weights.sum(), measure(replace(storage), weights)[1]


def stack_storages(parts: Sequence[Storage]) -> Storage:
    """One after another. Their terms have the same centres, but a small sparse partition is held dense."""
    first, n_rows = parts[0], sum(part.n_rows for part in parts)
    if any(not np.array_equal(part.dense_terms, first.dense_terms) for part in parts):
        matrix = scipy.sparse.vstack([compressed_columns(part)[:, 1:] for part in parts], format="csr")
        return replace(Storage.intercept_only(n_rows), n_terms=first.n_terms, sparse=matrix)
    stacked = replace(first, n_rows=n_rows)
    if first.dense is not None:
        stacked.dense = np.concatenate([part.dense_values(slice(None)) for part in parts], dtype=np.float64)
    if first.codes is not None:
        stacked.codes = np.concatenate([part.codes for part in parts], axis=1)
    if first.sparse is not None:
        stacked.sparse = scipy.sparse.vstack([part.sparse for part in parts], format="csr")
    return stacked
