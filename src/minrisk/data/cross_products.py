"""All that least squares needs of some rows. These sums merge, so folds can share one pass."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np

from minrisk.data.design import Design
from minrisk.data.lazy import total
from minrisk.runtime.threads import chunks

Array = np.ndarray


@dataclass
class CrossProducts:
    """Weighted sums of x x', x y and y y, for the centred terms and a target less its offset and `shift`."""

    gram: Array
    with_target: Array
    target_squares: float

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    def mean_squared_errors(self, coefs: Array) -> Array:
        """Of each row of coefficients."""
        fitted = np.einsum("aj,aj->a", coefs @ self.gram - 2 * self.with_target, coefs)
        return np.maximum(self.target_squares + fitted, 0.0) / self.weight


def cross_products(design: Design, shift: float, rows: Array | None = None) -> CrossProducts:
    """Of all rows, or of these. They are gathered a few at a time, so the copy stays in the cache."""
    if design.is_partitioned:
        return total(_of_marked, cast(Any, design).local, shift, rows)
    if rows is None:
        weight, gram = design.total_weight, design.plain_gram
        with_target, squares = design.target_products(shift)
        return CrossProducts(weight * gram, weight * with_target, weight * squares)
    size = max(2**20 // (len(design.storage.dense_terms) + 1), 10 * design.n_terms)
    parts = chunks(slice(0, len(rows)), -(-len(rows) // max(len(rows) // size, 1)))
    return reduce(add, (cross_products(design.take(rows[part]), shift) for part in parts))


def _of_marked(design: Design, shift: float, mask: Array | None) -> CrossProducts | None:
    if mask is None:
        return cross_products(design, shift)
    return cross_products(design, shift, np.flatnonzero(mask)) if mask.any() else None
