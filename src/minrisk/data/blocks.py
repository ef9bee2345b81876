"""Products with a large `Storage`, as compiled passes over row blocks on the thread pool."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from minrisk.data import kernels
from minrisk.data.dense_kernels import COLUMN_TYPES, column_addresses, pack
from minrisk.data.storage import Storage
from minrisk.runtime.compiler import frozen
from minrisk.runtime.threads import chunks, parallel_map, parallel_sum, split_evenly

_ABSENT = frozen(np.empty(0))
_ENTRIES_PER_BLOCK = 2**18
_MOST_BLOCKS = 32


def _part(vector: np.ndarray | None, rows: slice) -> np.ndarray:
    return _ABSENT if vector is None else frozen(vector[rows])


def _unsigned(indices: np.ndarray) -> np.ndarray:
    return frozen(indices).view(f"u{indices.itemsize}")


class Blocks:
    """Results are sums over rows. Weights of None are ones, and an offset of None is zero."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.n_rows, self.n_terms = storage, storage.n_rows, storage.n_terms
        self.dense = self.coded = self.sparse = None
        self.by_row = isinstance(storage.dense, np.ndarray) and not storage.dense.flags.f_contiguous
        width = len(storage.dense_terms)
        self.entries = self.n_rows * (width + len(storage.level_terms) + 4)
        if storage.dense is not None:
            self.dense = kernels.Dense(
                self._settle(storage.dense), frozen(storage.dense_terms), frozen(storage.centres)
            )
        if storage.codes is not None:
            first_terms = np.array([terms.start for terms in storage.level_terms])
            self.coded = kernels.Coded(frozen(storage.codes), first_terms)
        if (matrix := storage.sparse) is not None:
            self.sparse = kernels.Sparse(
                _unsigned(matrix.indptr), _unsigned(matrix.indices), frozen(matrix.data)
            )
            self.entries += matrix.nnz
        self.parts = (self.dense, self.coded, self.sparse)
        # A chunk is read twice, and the second time should find it in the cache.
        self.chunk = (
            max(4096 // width // 8 * 8, 8) if self.by_row else min(max(2**16 // (width + 1), 256), 1024)
        )
        self.blas_chunk = min(max(2**16 // (width + 1), 512), 4096)
        self.packed_terms = np.append(storage.dense_terms, 0)

    def _settle(self, dense: np.ndarray | list[np.ndarray]) -> np.ndarray:
        if isinstance(dense, np.ndarray):
            if self.by_row:
                return frozen(dense if dense.dtype in COLUMN_TYPES[:2] else dense.astype(np.float64))
            dense = list(dense.T)
        dense = [column.view(np.uint8) if column.dtype == bool else column for column in dense]
        self._columns = [frozen(c if c.dtype in COLUMN_TYPES else c.astype(np.float64)) for c in dense]
        return column_addresses(self._columns)

    def split(self, result_size: int) -> list[slice]:
        """Row blocks that depend on the data's shape alone, and whose results stay small beside it."""
        affordable = max(self.entries // (16 * result_size) // 2 * 2, 2)
        wanted = -(-self.entries // (2 * _ENTRIES_PER_BLOCK)) * 2
        return split_evenly(self.n_rows, min(wanted, affordable, _MOST_BLOCKS))

    def _packed(self, rows: slice, scales: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        """The rows' centred dense columns and intercept, times `scales`, as rows by `packed_terms`."""
        shape = (len(scales), len(self.packed_terms))
        if self.dense is None:
            return scales[:, None]
        out = buffer[: shape[0] * shape[1]].reshape(shape if self.by_row else shape[::-1])
        pack(self.dense.values, rows.start, self.dense.centres, scales, out)
        return out if self.by_row else out.T

    def _buffer(self) -> np.ndarray:
        return np.empty(self.blas_chunk * len(self.packed_terms))

    def scores(self, coef: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """X @ coef + offset. A matrix of coefficients, outputs by terms, gives outputs by rows."""
        eta = np.empty((*coef.shape[:-1], self.n_rows))
        if coef.ndim == 2:
            self.sweep(coef, offset, lambda rows, scores: eta.__setitem__((slice(None), rows), scores))
            return eta
        coef = np.array(coef)
        parallel_map(
            lambda rows: kernels.scores(
                *self.parts, rows.start, self.chunk, coef, _part(offset, rows), eta[rows]
            ),
            self.split(1),
        )
        return eta

    def fused_sweep(
        self,
        formula: Any,
        coef: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
        curvature: np.ndarray,
    ) -> tuple[float, np.ndarray]:
        """A compiled loss and its gradient. Fills `curvature` unless it is empty."""

        def block(rows: slice) -> np.ndarray:
            out = np.zeros(self.n_terms + 1)
            per_row = (_part(y, rows), _part(weights, rows), _part(offset, rows), curvature[rows])
            out[-1] = kernels.loss_and_gradient(
                *self.parts, rows.start, self.chunk, formula, coef, *per_row, out
            )
            return out

        total = parallel_sum(block, self.split(self.n_terms))
        return float(total[-1]), total[:-1]

    def sweep(
        self,
        coef: np.ndarray,
        offset: np.ndarray | None,
        respond: Callable[[slice, np.ndarray], tuple[float, np.ndarray] | None],
    ) -> tuple[float, np.ndarray]:
        """The general pass. `respond` turns a chunk's scores into a number and per-row slopes.

        Returns the sum of the numbers and X' @ slopes. Scores are outputs by rows, as `coef` is by terms.
        """
        by_term = np.ascontiguousarray(np.atleast_2d(coef).T)
        packed_coef = np.ascontiguousarray(by_term[self.packed_terms].T)
        indexed = self.coded is not None or self.sparse is not None

        def block(rows: slice) -> np.ndarray:
            out, packed_out = np.zeros((self.n_terms + 1, by_term.shape[1])), np.zeros(packed_coef.shape)
            buffer, ones = self._buffer(), np.ones(self.blas_chunk)
            for part in chunks(rows, self.blas_chunk):
                packed = self._packed(part, ones[: part.stop - part.start], buffer)
                eta = packed_coef @ packed.T
                if indexed:
                    extra = np.zeros(eta.shape[::-1])
                    kernels.add_indexed_scores(self.coded, self.sparse, part.start, by_term, extra)
                    eta += extra.T
                if offset is not None:
                    eta += offset[part]
                if (response := respond(part, eta if coef.ndim == 2 else eta[0])) is None:
                    continue
                out[-1, 0] += response[0]
                slopes = np.atleast_2d(response[1])
                packed_out += slopes @ packed
                if indexed:
                    per_row = np.ascontiguousarray(slopes.T)
                    kernels.add_indexed_products(self.coded, self.sparse, part.start, per_row, out)
            out[self.packed_terms] += packed_out.T
            return out

        total = parallel_sum(block, self.split(coef.size))
        return float(total[-1, 0]), total[:-1].T.reshape(coef.shape)

    def moments(self, weights: np.ndarray | None) -> np.ndarray:
        """Weighted sums of the centred dense and the sparse columns, and of their squares: 2 by terms."""
        all_weights = _part(weights, slice(None))

        def block(rows: slice) -> np.ndarray:
            out = np.zeros((self.n_terms, 2))
            if self.sparse is not None:
                kernels.sparse_moments(self.sparse, rows.start, rows.stop, all_weights, out[1:])
            if self.dense is not None:
                dense_out = np.zeros((2, len(self.dense.terms)))
                kernels.dense_moments(self.dense, rows.start, rows.stop, 1024, all_weights, dense_out)
                out[self.dense.terms] = dense_out.T
            return out

        return parallel_sum(block, self.split(2 * self.n_terms)).T

    def gram(self, weights: np.ndarray | None) -> np.ndarray:
        """X' diag(weights) X, for weights that are not negative."""
        strip = parallel_sum(
            lambda rows: self._dense_strip(rows, weights), self.split(self.n_terms * len(self.packed_terms))
        )
        gram = np.zeros((self.n_terms, self.n_terms))
        if self.coded is not None or self.sparse is not None:
            self._add_indexed_gram(frozen(np.ones(self.n_rows) if weights is None else weights), gram)
        gram[:, self.packed_terms] = strip
        gram[self.packed_terms] = strip.T
        for terms in self.storage.level_terms:
            np.fill_diagonal(gram[terms, terms], strip[terms, -1])
        return gram

    def _dense_strip(self, rows: slice, weights: np.ndarray | None) -> np.ndarray:
        """Every term's products with the dense columns and the intercept."""
        width, buffer = len(self.packed_terms), self._buffer()
        square = np.zeros((width, width))
        strip = np.zeros((self.n_terms, width))
        for part in chunks(rows, self.blas_chunk):
            roots = np.ones(part.stop - part.start) if weights is None else np.sqrt(weights[part])
            packed = self._packed(part, roots, buffer)
            square += packed.T @ packed
            if self.coded is not None or self.sparse is not None:
                weighted = np.multiply(packed, roots[:, None], order="C")
                kernels.add_indexed_products(self.coded, self.sparse, part.start, weighted, strip)
        strip[self.packed_terms] = square
        return strip

    def _add_indexed_gram(self, weights: np.ndarray, gram: np.ndarray) -> None:
        """Threads share out the entries here, not the rows, so that none needs a matrix of its own."""
        level_terms = self.storage.level_terms

        def tabulate(pair: tuple[int, int]) -> None:
            assert self.coded is not None
            first, second = (level_terms[c] for c in pair)
            table = np.zeros(gram[first, second].shape)
            kernels.cross_tabulate(self.coded.codes[pair[0]], self.coded.codes[pair[1]], weights, table)
            gram[first, second], gram[second, first] = table, table.T

        parallel_map(tabulate, list(combinations(range(len(level_terms)), 2)))
        if self.sparse is not None:
            parallel_map(
                lambda part: kernels.sparse_gram(
                    self.sparse, self.coded, weights, part.start, part.stop, gram
                ),
                split_evenly(self.n_terms - 1, 4),
            )
