"""Designs and products of a few of a table's terms, for searches that fit many such models."""

from functools import cached_property
from typing import Any

import numpy as np

from minrisk.data.design import Design, RowLoss, make_design
from minrisk.data.lazy import lazily
from minrisk.data.moments import Moments
from minrisk.data.partitioned_storage import PartitionedStorage
from minrisk.data.storage import Storage
from minrisk.runtime.threads import chunks, parallel_sum, split_evenly

Array = np.ndarray
_COMPILED_WIDTHS = range(24, 3000)  # A tile must fit in a row, and the sums in the cache.


class _Columns:
    """Dense columns are gathered when first asked for, and then kept."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.column_of = storage, np.full(storage.n_terms, -1)
        self.column_of[storage.dense_terms] = np.arange(len(storage.dense_terms))
        self.gathered: dict[int, Array] = {}
        if storage.dense is not None and not storage.by_row:
            self.gathered = dict(
                enumerate(storage.dense if isinstance(storage.dense, list) else storage.dense.T)
            )

    @cached_property
    def _sparse_columns(self) -> Any:
        return self.storage.sparse.tocsc()

    def _dense(self, columns: list[int]) -> Array | list[Array]:
        if new := [j for j in columns if j not in self.gathered]:
            matrix = np.asarray(self.storage.dense)
            values = np.empty((len(new), len(matrix)), dtype=matrix.dtype)
            for rows in chunks(slice(0, len(matrix)), max(2**15 // len(new), 64)):  # Transposed in the cache.
                values[:, rows] = matrix[rows].take(new, axis=1).T
            self.gathered.update(zip(new, values))
            if new == columns:
                return values.T
        return [self.gathered[j] for j in columns]

    def take(self, terms: Array, categories: list[int]) -> Storage:
        whole = self.storage
        columns = self.column_of[terms]
        dense_terms = (columns >= 0).nonzero()[0]
        columns = columns[dense_terms]
        dense = self._dense(columns.tolist()) if len(columns) else None
        storage = Storage(whole.n_rows, len(terms), dense, dense_terms, whole.centres[columns])
        if categories:
            assert whole.codes is not None
            edges = [(whole.level_terms[c].start, whole.level_terms[c].stop) for c in categories]
            storage.codes = whole.codes[categories]
            storage.level_terms = tuple(slice(*pair) for pair in np.searchsorted(terms, edges).tolist())
        if whole.sparse is not None and (sparse := self._sparse_columns[:, terms[1:] - 1]).nnz:
            storage.sparse = sparse.tocsr()
        return storage


class Narrower:
    def __init__(self, design: Design) -> None:
        storage: Any = design.storage
        self.design, self.columns = design, lazily(_Columns, storage.local)
        self.few = _Columns(storage.few.centred_on(storage.term_centres())) if design.is_partitioned else None

    def __call__(self, wanted: Array) -> tuple[Design, Array]:
        """The design of the masked terms, with the intercept and whole categories; and its terms."""
        design, whole, wanted = self.design, self.design.storage, wanted.copy()
        wanted[0] = True
        categories = [c for c, levels in enumerate(whole.level_terms) if wanted[levels].any()]
        for c in categories:
            wanted[whole.level_terms[c]] = True
        terms = wanted.nonzero()[0]
        if self.few is None:
            storage = self.columns.take(terms, categories)
        else:
            local = lazily(_Columns.take, self.columns, terms, categories)
            storage = PartitionedStorage.of(local, self.few.take(terms, categories), design.n_rows)
        moments = Moments(design.moments.mean[terms], design.moments.variance[terms])
        narrow = make_design(storage, moments, design.y, design.weights, design.offset)
        if design.has_plain_gram:
            narrow.plain_gram, narrow.sample = design.plain_gram[np.ix_(terms, terms)], None
        return narrow, terms


def multiplies_in_place(design: Design) -> bool:
    """Correcting for centres afterwards spares a copy, and loses few digits while they are small."""
    storage, matrix = design.storage, design.storage.dense
    if not (storage.is_all_dense and isinstance(matrix, np.ndarray) and matrix.dtype == np.float64):
        return False
    spreads = np.sqrt(design.mean_squares[1:])
    return bool(np.all((np.abs(storage.centres) <= 100 * spreads) | (spreads == 0)))


def gram_rows(design: Design, squared_loss: RowLoss, terms: Array) -> Array:
    """These rows of `plain_gram`, in one pass."""
    storage = design.storage
    if terms.all() and multiplies_in_place(design):
        shares = design.row_shares()

        def block(rows: slice) -> Array:
            values = storage.dense_values(rows)
            if not storage.is_small and values.flags.c_contiguous and values.shape[1] in _COMPILED_WIDTHS:
                from minrisk.data.gram_row_kernels import products_with_chosen
                from minrisk.runtime.compiler import frozen

                return products_with_chosen(
                    frozen(values), terms - 1, storage.centres[terms - 1], shares[rows]
                )
            weighted = (values[:, terms - 1] - storage.centres[terms - 1]).T * shares[rows]
            return np.column_stack([weighted.sum(axis=1), weighted @ values])

        sums = parallel_sum(block, split_evenly(design.n_rows, 1 if storage.is_small else 2))
        return sums - np.outer(sums[:, 0], storage.term_centres())
    directions = np.zeros((len(terms), design.n_terms))
    directions[np.arange(len(terms)), terms] = 1.0
    return np.atleast_2d(
        design.hessian_product(squared_loss, None, directions.squeeze(0) if len(terms) == 1 else directions)
    )
