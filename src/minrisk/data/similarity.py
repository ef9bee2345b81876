"""Kernels: how alike two rows are. Each is a function of one product of the rows, so BLAS does the work."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data.by_column import compressed_columns
from minrisk.data.storage import Storage
from minrisk.runtime.threads import chunks, parallel_map

Array = np.ndarray
_TILE_ENTRIES, _TILE_WIDTH = 2**16, 256
_MOST_SPREAD_ENTRIES = 2**21  # Of sparse rows that are made dense for a product.


def scaled_rows(storage: Storage, centres: Array, scales: Array, is_sparse: bool) -> Any:
    """Rows by the terms after the intercept, times `scales`. Only a dense result is less its `centres`."""
    if not is_sparse:
        shift = (centres - storage.term_centres())[1:]
        return np.ascontiguousarray((storage.expand()[1:].T - shift) * scales[1:])
    matrix = scipy.sparse.csr_array(compressed_columns(storage))
    for terms, shares, rows in storage.averaged:  # Their stored code is the first level's.
        change = np.zeros((1, storage.n_terms))
        change[0, terms] = shares - np.eye(1, len(shares))
        matrix = matrix + scipy.sparse.csr_array(
            np.isin(np.arange(storage.n_rows), rows)[:, None] * 1.0
        ) @ scipy.sparse.csr_array(change)
    return scipy.sparse.csr_array(matrix[:, 1:] @ scipy.sparse.diags_array(scales[1:]))


class Points(NamedTuple):
    """Two points' kernel is a function of rows[i] @ rows[j] + terms[i] + terms[j]."""

    rows: Any
    terms: Array

    def take(self, which: Any) -> "Points":
        return Points(self.rows[which], self.terms[which])

    @property
    def n_rows(self) -> int:
        return len(self.terms)


@dataclass(frozen=True)
class Kernel:
    """exp(-gamma |x - z|^2) for "rbf", and (gamma x'z + coef0)^degree for "poly"."""

    kind: str
    gamma: float
    degree: int = 3
    coef0: float = 1.0

    def points(self, rows: Any, origin: Array | None) -> Points:
        """A sparse matrix cannot be centred, so `origin` says where its centre is."""
        if self.kind == "rbf":
            rows = rows * np.sqrt(2 * self.gamma)
            return Points(rows, -0.5 * _squared_norms(rows))
        terms = np.full(rows.shape[0], self.coef0 / 2)
        if origin is not None:
            terms += self.gamma * (origin.dot(origin) / 2 - rows @ origin)
        return Points(rows * np.sqrt(self.gamma), terms)

    def _apply(self, products: Array) -> Array:
        if self.kind == "rbf":
            return np.exp(products, out=products)
        result = products.copy() if self.degree > 2 else products
        for _ in range(self.degree - 1):  # Far quicker than a power.
            result *= products
        return result

    def diagonal(self, points: Points) -> Array:
        return (
            np.ones(points.n_rows)
            if self.kind == "rbf"
            else self._apply(_squared_norms(points.rows) + 2 * points.terms)
        )

    def rounding(self, points: Points) -> float:
        """About the error of a value in single precision. Polynomials have no bound."""
        return 1e-7 * (1 - float(points.terms.min())) if self.kind == "rbf" else np.inf

    def _tiles(self, left: Points, right: Points, dtype: Any, use: Any) -> None:
        """Calls `use(rows, columns, tile)`. Threads share out the left points; the right come in order."""
        is_sparse, n_columns = scipy.sparse.issparse(left.rows), left.rows.shape[1]
        width = max(
            min(_TILE_WIDTH, _MOST_SPREAD_ENTRIES // n_columns if is_sparse else right.n_rows, right.n_rows),
            1,
        )
        height = max(_TILE_ENTRIES // width, 256) * (4 if is_sparse else 1)
        # Far from the centre, the product loses the digits of a short distance.
        is_far = self.kind == "rbf" and min(left.terms.min(initial=0), right.terms.min(initial=0)) < -1e5
        for batch in chunks(slice(0, right.n_rows), width if is_sparse else right.n_rows or 1):
            others = right.take(batch)
            factor = others.rows.T.toarray(order="C") if is_sparse else _padded(others, dtype, False)

            def work(
                rows: slice, others: Points = others, factor: Array = factor, batch: slice = batch
            ) -> None:
                own = left.take(rows)
                padded = None if is_sparse else _padded(own, dtype, True)
                for columns in chunks(slice(0, others.n_rows), width):
                    if is_sparse:
                        tile = own.rows @ factor + own.terms[:, None] + others.terms
                    elif is_far:
                        from scipy.spatial.distance import cdist

                        tile = -0.5 * cdist(own.rows, others.rows[columns], "sqeuclidean")
                    else:
                        tile = padded @ factor[columns].T
                    tile = self._apply(np.minimum(tile, 0.0) if is_far else tile)
                    use(rows, slice(batch.start + columns.start, batch.start + columns.stop), tile)

            parallel_map(work, chunks(slice(0, left.n_rows), height))

    def matrix(self, left: Points, right: Points, dtype: Any = np.float64) -> Array:
        matrix = np.empty((left.n_rows, right.n_rows), dtype)
        self._tiles(left, right, dtype, lambda rows, columns, tile: matrix.__setitem__((rows, columns), tile))
        return matrix

    def products(self, left: Points, right: Points, coef: Array, dtype: Any, may_compile: bool) -> Array:
        """That matrix times `coef`, without forming it."""
        total, coef = np.zeros((left.n_rows, *coef.shape[1:])), coef.astype(dtype)

        if (
            may_compile
            and coef.size == len(coef)
            and self.rounding(left) < 1e-3
            and isinstance(left.rows, np.ndarray)
        ):
            from minrisk.data.similarity_kernels import add_rbf_sums

            factor = np.ascontiguousarray(_padded(right, dtype, False).T)
            parts = chunks(slice(0, left.n_rows), 1024)
            parallel_map(
                lambda rows: add_rbf_sums(
                    _padded(left.take(rows), dtype, True), factor, coef.ravel(), total.ravel()[rows]
                ),
                parts,
            )
            return total

        def add(rows: slice, columns: slice, tile: Array) -> None:
            total[rows] += tile @ coef[columns]

        self._tiles(left, right, dtype, add)
        return total


def _squared_norms(rows: Any) -> Array:
    return rows.power(2).sum(axis=1) if scipy.sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _padded(points: Points, dtype: Any, is_left: bool) -> Array:
    """With two more columns, so that one product adds both points' terms."""
    padded = np.ones((points.n_rows, points.rows.shape[1] + 2), dtype)
    padded[:, 2:], padded[:, int(is_left)] = points.rows, points.terms
    return padded
