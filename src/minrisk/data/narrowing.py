"""Designs on a few of a table's terms, for searches that fit many such models."""

from functools import cached_property
from typing import Any

import numpy as np

from minrisk.data.design import Design, make_design
from minrisk.data.moments import Moments
from minrisk.data.storage import Storage

Array = np.ndarray


class Narrower:
    """Dense columns are gathered when first asked for, and then kept."""

    def __init__(self, design: Design) -> None:
        self.design, storage = design, design.storage
        self.column_of = np.full(design.n_terms, -1)
        self.column_of[storage.dense_terms] = np.arange(len(storage.dense_terms))
        self.gathered: dict[int, Array] = {}
        if storage.dense is not None and not storage.by_row:
            self.gathered = dict(
                enumerate(storage.dense if isinstance(storage.dense, list) else storage.dense.T)
            )

    @cached_property
    def _sparse_columns(self) -> Any:
        return self.design.storage.sparse.tocsc()

    def _dense(self, columns: list[int]) -> list[Array]:
        if new := [j for j in columns if j not in self.gathered]:
            values = np.asarray(self.design.storage.dense)[:, new]
            self.gathered.update(zip(new, np.ascontiguousarray(values.T)))
        return [self.gathered[j] for j in columns]

    def __call__(self, wanted: Array) -> tuple[Design, Array]:
        """The design of the terms in this mask, and its terms: also the intercept and categories' other levels."""
        design, whole, wanted = self.design, self.design.storage, wanted.copy()
        wanted[0] = True
        categories = [c for c, levels in enumerate(whole.level_terms) if wanted[levels].any()]
        for c in categories:
            wanted[whole.level_terms[c]] = True
        terms = wanted.nonzero()[0]
        columns = self.column_of[terms]
        dense_terms = (columns >= 0).nonzero()[0]
        columns = columns[dense_terms]
        dense = self._dense(columns.tolist()) or None
        storage = Storage(design.n_rows, len(terms), dense, dense_terms, whole.centres[columns])
        if categories:
            assert whole.codes is not None
            edges = [(whole.level_terms[c].start, whole.level_terms[c].stop) for c in categories]
            storage.codes = whole.codes[categories]
            storage.level_terms = tuple(slice(*pair) for pair in np.searchsorted(terms, edges).tolist())
        if whole.sparse is not None and (sparse := self._sparse_columns[:, terms[1:] - 1]).nnz:
            storage.sparse = sparse.tocsr()
        moments = Moments(design.moments.mean[terms], design.moments.variance[terms])
        return make_design(storage, moments, design.y, design.weights, design.offset), terms
