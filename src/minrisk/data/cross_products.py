"""All that least squares needs of some rows. These sums merge, so folds can share one pass."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, cast

import numpy as np
from scipy.linalg import lapack

from minrisk.data.design import Design
from minrisk.data.lazy import total
from minrisk.runtime.threads import chunks

Array = np.ndarray
_FLOAT32_ERROR = 5e-7  # Of a correlation, from a few dozen additions in each lane.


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


def rough_cross_products(design: Design, shift: float, tol: float | None) -> CrossProducts | None:
    """Multiplied in float32, at twice the speed, if that leaves every penalised fit within `tol`.

    Sums that give each fit's error within a factor of 1 + e move no minimum by more than e * e of it.
    """
    storage = design.storage
    if tol is None or tol < 1e-6 or design.n_terms < 64 or design.has_plain_gram:
        return None
    if storage.is_small or storage.is_partitioned or not storage.is_all_dense:
        return None
    target = design.y - shift if design.offset is None else design.y - shift - design.offset
    gram, products = cast(Any, design).blocks.gram_and_products(design.weights, target, np.float32)
    with_target = np.roll(products[:-1], 1)
    joint = np.block([[gram, with_target[:, None]], [with_target, products[-1]]])
    squares = joint.diagonal()
    if not np.all((squares > 1e-25 * design.n_rows) & (squares < 1e35)):  # Also for a constant column.
        return None
    # The factor exists only if the correlations' least eigenvalue is large enough beside their rounding.
    joint.flat[:: len(joint) + 1] *= 1 - _FLOAT32_ERROR * np.sqrt(len(joint) / min(tol, 1e-3))
    if lapack.dpotrf(joint, overwrite_a=1)[1]:
        return None
    return CrossProducts(gram, with_target, float(products[-1]))


def _of_marked(design: Design, shift: float, mask: Array | None) -> CrossProducts | None:
    if mask is None:
        return cross_products(design, shift)
    return cross_products(design, shift, np.flatnonzero(mask)) if mask.any() else None
