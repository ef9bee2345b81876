"""Means and spreads of the terms."""

from typing import Any, NamedTuple

import numpy as np

from minrisk.data.patches import Patch
from minrisk.data.storage import Storage
from minrisk.runtime.threads import parallel_map

EPSILON = float(np.finfo(np.float64).eps)


class Moments(NamedTuple):
    """Weighted, per term, in the user's units. A constant term has variance exactly 0."""

    mean: np.ndarray
    variance: np.ndarray

    def merged(self, other: "Moments", share: float) -> "Moments":
        """With other rows, which have this share of the whole weight."""
        shift = other.mean - self.mean
        shift *= np.abs(shift) > 4 * EPSILON * np.abs(self.mean)
        variance = (1 - share) * (self.variance + share * shift * shift) + share * other.variance
        return Moments(self.mean + share * shift, variance)


def centred_sums(storage: Storage, weights: np.ndarray | None) -> np.ndarray:
    """Weighted sums of each term, less its centre, and of the squares of that: 2 by terms."""
    from minrisk.data.blocks import Blocks

    sums = Blocks(storage).moments(weights)
    sums[:, 0] = storage.n_rows if weights is None else weights.sum()
    if storage.codes is not None:
        for terms, codes in zip(storage.level_terms, storage.codes):
            sums[:, terms] = np.bincount(codes, weights, terms.stop - terms.start)
    if storage.patches:
        from minrisk.data import patch_products

        per_row = np.ones(storage.n_rows) if weights is None else weights

        def measure_patch(patch: Patch) -> None:
            sums[0, patch.terms] = patch_products.sums(patch, per_row)
            sums[1, patch.terms] = patch_products.crossed(patch, patch, per_row).diagonal()

        parallel_map(measure_patch, storage.patches)
    return sums


def _expanded_moments(storage: Storage, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A few rows at a time, since fresh memory for the whole table would cost more than the sums."""
    n_rows, size = (
        storage.n_rows,
        max(2**15 // storage.n_terms, 64) if storage.is_all_dense else storage.n_rows,
    )
    shares = None if weights is None else weights / weights.sum()
    mean: Any = 0.0
    square: Any = 0.0
    for start in range(0, n_rows, size):
        matrix = storage.expand(rows := slice(start, start + size))
        own = matrix[0] / n_rows if shares is None else shares[rows]
        first, second = matrix.dot(own), np.square(matrix, out=matrix).dot(own)
        mean, square = (mean + first, square + second) if start else (first, second)
    return mean, square


def far_from_zero(storage: Storage, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The sparse terms that need a centre. Such a column is all but full anyway."""
    is_far = mean * mean > 1e3 * variance
    is_far[0] = is_far[storage.dense_terms] = False
    for terms in (*storage.level_terms, *(patch.terms for patch in storage.patches)):
        is_far[terms] = False
    return np.flatnonzero(is_far)


def measure(storage: Storage, weights: np.ndarray | None) -> tuple[Storage, Moments]:
    """The moments, which are not finite for a column that is not, and the storage centred on its means."""
    if storage.is_partitioned:
        return storage.measured(weights)  # type: ignore[attr-defined]
    if storage.dense is not None:  # Sums of squares about one of its own values keep a column's digits.
        anchor = 0 if weights is None else weights.argmax()
        storage.centres = storage.dense_values(slice(anchor, anchor + 1))[0].astype(np.float64)
    if storage.is_small:
        mean, square = _expanded_moments(storage, weights)
    else:
        sums = centred_sums(storage, weights)
        mean, square = sums / sums[0, 0]
    variance = square - mean * mean
    if storage.sparse is not None and len(far := far_from_zero(storage, mean, variance)):
        return measure(storage.with_dense(far), weights)
    mean[storage.dense_terms] += storage.centres
    storage.centres = mean[storage.dense_terms]
    variance[variance < 1e-11 * square + np.square(4 * EPSILON * mean)] = 0.0  # Rounding, and no more.
    return storage, Moments(mean, variance)


def merge_weighed(first: tuple[float, Moments], second: tuple[float, Moments]) -> tuple[float, Moments]:
    weight = first[0] + second[0]
    return weight, first[1].merged(second[1], second[0] / weight)
