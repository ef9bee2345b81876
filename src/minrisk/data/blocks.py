"""Products with a large `Storage`, as compiled passes over row blocks on the thread pool."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from minrisk.data import gram_kernels, kernels
from minrisk.data.dense_kernels import COLUMN_TYPES, column_addresses, copy_columns, copy_rows
from minrisk.data.storage import Storage
from minrisk.runtime.compiler import frozen, unsigned
from minrisk.runtime.threads import chunks, own_threads, parallel_map, parallel_sum, split_evenly

_ABSENT = frozen(np.empty(0))
_ENTRIES_PER_BLOCK = 2**20
_MOST_BLOCKS = 32
_LEAST_SPLIT_ENTRIES = 2**17  # Waking a thread takes as long as reading these.


def whole(vector: np.ndarray | None) -> np.ndarray:
    return _ABSENT if vector is None else frozen(vector)


def _part(vector: np.ndarray | None, rows: slice) -> np.ndarray:
    return _ABSENT if vector is None else frozen(vector[rows])


def _whole_rows(matrix: np.ndarray) -> np.ndarray:
    """A contiguous view of a matrix whose rows lie apart, as a sample's do. Kernels never read the gaps."""
    spacing, rest = divmod(matrix.strides[0], matrix.itemsize)
    if (
        rest == 0
        and spacing > matrix.shape[1]
        and matrix.strides[1] == matrix.itemsize
        and matrix.flags.aligned
    ):
        return np.lib.stride_tricks.as_strided(matrix, (len(matrix), spacing), writeable=False)
    return frozen(matrix)


class Blocks:
    """Results are sums over rows. Weights of None are ones, and an offset of None is zero."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.n_rows, self.n_terms = storage, storage.n_rows, storage.n_terms
        self.dense = self.coded = self.sparse = None
        self.by_row = storage.by_row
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
                unsigned(matrix.indptr), unsigned(matrix.indices), frozen(matrix.data)
            )
            self.entries += matrix.nnz
        self.parts = (self.dense, self.coded, self.sparse)
        # A chunk is read twice, and the second time should find it in the cache.
        self.chunk = (
            max(4096 // width // 8 * 8, 8)
            if self.by_row
            else min(max(2**15 // (width + 1) // 8 * 8, 128), 1024)
        )

    def _settle(self, dense: np.ndarray | list[np.ndarray]) -> np.ndarray:
        if isinstance(dense, np.ndarray):
            if self.by_row:
                return _whole_rows(dense if dense.dtype in COLUMN_TYPES[:2] else dense.astype(np.float64))
            dense = list(dense.T)
        dense = [column.view(np.uint8) if column.dtype == bool else column for column in dense]
        self._columns = [frozen(c if c.dtype in COLUMN_TYPES else c.astype(np.float64)) for c in dense]
        return column_addresses(self._columns)

    def split(self, result_size: int) -> list[slice]:
        """Row blocks that depend on the data's shape alone, and whose results stay small beside it."""
        if self.entries < _LEAST_SPLIT_ENTRIES:
            return [slice(0, self.n_rows)]
        affordable = max(self.entries // (16 * result_size) // 2 * 2, 2)
        wanted = -(-self.entries // (2 * _ENTRIES_PER_BLOCK)) * 2
        return split_evenly(self.n_rows, min(wanted, affordable, _MOST_BLOCKS))

    def _centred(self, rows: slice, buffer: np.ndarray) -> np.ndarray:
        """The rows' dense columns as float64, rows by columns."""
        shape = (rows.stop - rows.start, len(self.storage.dense_terms))
        out = buffer[: shape[0] * shape[1]].reshape(shape if self.by_row else shape[::-1])
        if self.dense is not None and self.by_row:
            copy_rows(self.dense.values, rows.start, self.dense.centres, out)
        elif self.dense is not None:
            copy_columns(self.dense.values, rows.start, self.dense.centres, np.ones(shape[0]), out)
        return out if self.by_row else out.T

    def scores(self, coef: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """X @ coef + offset. A matrix of coefficients, outputs by terms, gives outputs by rows."""
        eta = np.empty((*coef.shape[:-1], self.n_rows))
        if coef.ndim == 2:
            with own_threads():
                self.sweep(coef, offset, lambda rows, scores: eta.__setitem__((slice(None), rows), scores))
            return eta
        coef = frozen(coef)
        parallel_map(
            lambda rows: kernels.scores(
                *self.parts, rows.start, self.chunk, coef, _part(offset, rows), eta[rows]
            ),
            self.split(1),
        )
        return eta

    def transposed_products(self, per_row: np.ndarray) -> np.ndarray:
        """per_row @ X. A matrix, of outputs by rows, needs a table without dense columns."""
        if per_row.ndim == 2:
            sums = np.zeros((self.n_terms, len(per_row)))
            sums[0] = per_row.sum(axis=1)
            kernels.add_indexed_products(self.coded, self.sparse, 0, per_row.T.copy(), sums)
            return sums.T

        def block(rows: slice) -> np.ndarray:
            out = np.zeros(self.n_terms)
            kernels.transposed_products(*self.parts, rows.start, self.chunk, per_row[rows], out)
            return out

        return parallel_sum(block, self.split(self.n_terms))

    def kernel_product(self, scales: np.ndarray, per_row: np.ndarray) -> np.ndarray:
        """per_row @ X diag(scales) X'."""
        if per_row.ndim == 2:
            coef, scores = self.transposed_products(per_row).T, np.zeros(per_row.shape[::-1])
            coef *= scales[:, None]
            kernels.add_indexed_scores(self.coded, self.sparse, 0, coef, scores)
            return (scores + coef[0]).T
        if self.entries >= 4 * _LEAST_SPLIT_ENTRIES:  # Threads must meet halfway, so they pay late.
            return self.scores(scales * self.transposed_products(per_row), None)
        eta = np.empty(self.n_rows)
        kernels.kernel_product(*self.parts, self.chunk, scales, per_row, eta)
        return eta

    def fused_sweep(
        self,
        formula: Any,
        coef: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
        curvature: np.ndarray,
        runs: np.ndarray | None = None,
    ) -> tuple[float, np.ndarray]:
        """A compiled loss and its gradient. Fills `curvature` unless it is empty.

        `runs`, pairs of a first row and an end, pick rows out.
        """
        per_row = (whole(y), whole(weights), whole(offset), curvature)

        def block(runs: np.ndarray) -> np.ndarray:
            out = np.zeros(self.n_terms + 1)
            out[-1] = kernels.loss_and_gradient(*self.parts, runs, self.chunk, formula, coef, *per_row, out)
            return out

        if runs is None:
            pieces = [np.array([[rows.start, rows.stop]]) for rows in self.split(self.n_terms)]
        else:
            entries = self.entries * len(runs) * int(runs[0, 1] - runs[0, 0]) // self.n_rows
            count = 2 * min(entries // (2**18 + 8 * self.n_terms), 4) or 1
            pieces = [runs[part] for part in split_evenly(len(runs), count)] if count > 1 else [runs]
        total = parallel_sum(block, pieces)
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
        dense_terms, indexed = self.storage.dense_terms, self.coded is not None or self.sparse is not None
        dense_coef = np.ascontiguousarray(by_term[dense_terms].T)
        chunk = min(max(2**17 // (len(dense_terms) + 4 * len(dense_coef)), 256), 8192)

        def block(rows: slice) -> np.ndarray:
            out, dense_out = np.zeros((self.n_terms + 1, len(dense_coef))), np.zeros(dense_coef.shape)
            buffer = np.empty(chunk * len(dense_terms))
            for part in chunks(rows, chunk):
                centred = self._centred(part, buffer)
                eta = dense_coef @ centred.T
                eta += by_term[0][:, None] if offset is None else by_term[0][:, None] + offset[part]
                if indexed:
                    extra = np.zeros(eta.shape[::-1])
                    kernels.add_indexed_scores(self.coded, self.sparse, part.start, by_term, extra)
                    eta += extra.T
                if (response := respond(part, eta if coef.ndim == 2 else eta[0])) is None:
                    continue
                slopes = np.atleast_2d(response[1])
                out[-1, 0] += response[0]
                out[0] += slopes.sum(axis=1)
                dense_out += slopes @ centred
                if indexed:
                    per_row = np.ascontiguousarray(slopes.T)
                    kernels.add_indexed_products(self.coded, self.sparse, part.start, per_row, out)
            out[dense_terms] += dense_out.T
            return out

        total = parallel_sum(block, self.split(coef.size))
        return float(total[-1, 0]), total[:-1].T.reshape(coef.shape)

    def moments(self, weights: np.ndarray | None) -> np.ndarray:
        """Weighted sums of the centred dense and the sparse columns, and of their squares: 2 by terms."""
        all_weights = whole(weights)

        def block(rows: slice) -> np.ndarray:
            out = np.zeros((self.n_terms, 2))
            if self.sparse is not None:
                kernels.sparse_moments(self.sparse, rows.start, rows.stop, all_weights, out[1:])
            if self.dense is not None:
                dense_out = np.zeros((2, len(self.dense.terms)))
                kernels.dense_moments(self.dense, rows.start, rows.stop, 1024, all_weights, dense_out)
                out[self.dense.terms] = dense_out.T
            return out

        return parallel_sum(block, self.split(2 * self.n_terms)).T.copy()

    def gram(self, weights: np.ndarray | None) -> np.ndarray:
        """X' diag(weights) X, for weights that are not negative."""
        return self.gram_and_products(weights, None)[0]

    def gram_and_products(
        self, weights: np.ndarray | None, target: np.ndarray | None, precision: Any = np.float64
    ) -> tuple[np.ndarray, np.ndarray]:
        """In the same pass, a target's products with the dense columns, the intercept and itself."""
        packed_terms, all_weights = np.append(self.storage.dense_terms, 0), whole(weights)
        width, indexed = len(packed_terms), self.coded is not None or self.sparse is not None
        padded = -(-(width + (target is not None)) // 4) * 4
        size = padded**2 + indexed * self.n_terms * width

        def parts(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return sums[: padded**2].reshape(padded, padded), sums[padded**2 :].reshape(-1, width)

        def block(rows: slice) -> np.ndarray:
            sums = np.zeros(size)
            gram_kernels.dense_strip(
                *self.parts,
                rows.start,
                rows.stop,
                all_weights,
                whole(target),
                *parts(sums),
                np.dtype(precision),
            )
            return sums

        square, strip = parts(parallel_sum(block, self.split(size)))
        gram = np.zeros((self.n_terms, self.n_terms))
        if indexed:
            self._add_indexed_gram(frozen(np.ones(self.n_rows)) if weights is None else all_weights, gram)
            gram[:, packed_terms], gram[packed_terms] = strip, strip.T
            for terms in self.storage.level_terms:
                np.fill_diagonal(gram[terms, terms], strip[terms, -1])
        gram_kernels.place_symmetric(square, packed_terms, gram)
        return gram, square[: width + 1, width : width + 1].ravel()

    def _add_indexed_gram(self, weights: np.ndarray, gram: np.ndarray) -> None:
        """Threads share out the entries here, not the rows, so that none needs a matrix of its own."""
        level_terms = self.storage.level_terms

        def tabulate(pair: tuple[int, int]) -> None:
            assert self.coded is not None
            first, second = (level_terms[c] for c in pair)
            table = np.zeros(gram[first, second].shape)
            gram_kernels.cross_tabulate(self.coded.codes[pair[0]], self.coded.codes[pair[1]], weights, table)
            gram[first, second], gram[second, first] = table, table.T

        parallel_map(tabulate, list(combinations(range(len(level_terms)), 2)))
        if self.sparse is not None:
            parallel_map(
                lambda part: gram_kernels.sparse_gram(
                    self.sparse, self.coded, weights, part.start, part.stop, gram
                ),
                split_evenly(self.n_terms - 1, 4),
            )
