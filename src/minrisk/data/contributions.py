"""Splitting a score among the columns and words behind it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data.schema import Schema
from minrisk.data.storage import Storage

Array = np.ndarray


class Sources:
    """What an explanation credits: columns, crossed columns and single words.

    owners: each term's position among the `names`.
    is_counted: marks the words, and the columns of a wide sparse table. Most rows lack these terms, so they
        are measured from zero, not from their mean, and an explanation that has any is sparse.
    """

    def __init__(self, schema: Schema) -> None:
        self.owners = np.zeros(schema.n_terms, dtype=np.intp)
        self.is_counted = np.zeros(schema.n_terms, dtype=bool)
        self.is_sparse = schema.is_sparse or bool(schema.texts)
        if schema.is_sparse and schema.formula is None:
            self.is_counted[schema.first_terms()[schema.numbers]] = True
            self.is_counted[schema.first_terms()[schema.indicated]] = False
        texts = {schema.name(text.position) for text in schema.texts}
        self.names: list[str] = []
        number_of: dict[str, int] = {}
        for name, source, terms in schema.groups:
            if name in texts:
                self.is_counted[terms] = True
                self.owners[terms] = len(self.names) + np.arange(terms.stop - terms.start)
                self.names += schema.term_names[terms]
                continue
            if source not in number_of:
                number_of[source] = len(self.names)
                self.names.append(source)
            self.owners[terms] = number_of[source]

    def origin(self, means: Array) -> Array:
        """The terms of the row from which explanations start."""
        return np.where(self.is_counted, 0.0, means)

    def credit(self, weights: Array) -> Any:
        """Terms by names: each term's weight, under its owner."""
        terms = 1 + np.flatnonzero(weights[1:])
        return scipy.sparse.csr_array(
            (weights[terms], (terms, self.owners[terms])), (len(weights), len(self.names))
        )

    def split(self, storage: Storage, coef: Array, means: Array) -> Any:
        """Rows by names: the sum of coef * (term - its origin) over each one's terms."""
        if not self.is_sparse:
            return _from_means(storage, coef, means, self.credit(coef), self.owners)
        counted = self.credit(coef * self.is_counted)
        parts = scipy.sparse.csr_array((storage.n_rows, len(self.names)))
        if storage.sparse is not None:
            parts = storage.sparse @ counted[1:]
        if len(dense := np.flatnonzero(self.is_counted[storage.dense_terms])):
            values = scipy.sparse.csr_array(storage.dense_values(slice(None), dense))
            parts = parts + values @ counted[storage.dense_terms[dense]]
        if len(others := np.unique(self.owners[1:][~self.is_counted[1:]])):
            credit = self.credit(coef * ~self.is_counted)[:, others]
            rest = _from_means(storage, coef, means, credit, np.searchsorted(others, self.owners))
            parts = parts + placed(rest, others, len(self.names))
        return parts


def _from_means(storage: Storage, coef: Array, means: Array, credit: Any, owners: Array) -> Array:
    parts = np.zeros((storage.n_rows, credit.shape[1]))
    parts -= (means - storage.term_centres()) @ credit
    if storage.dense is not None:
        parts += (storage.dense_values(slice(None)) - storage.centres) @ credit[storage.dense_terms]
    if storage.sparse is not None:
        parts += (storage.sparse @ credit[1:]).toarray()
    for terms, codes in zip(storage.level_terms, () if storage.codes is None else storage.codes):
        parts[:, owners[terms.start]] += coef[terms][codes]
    for patch in storage.patches:
        parts[:, owners[patch.terms.start]] += patch.local_matrix() @ (patch.flat_table @ coef[patch.terms])
    for terms, shares, rows in storage.averaged:
        parts[rows, owners[terms.start]] += coef[terms] @ shares - coef[terms.start]
    return parts


def placed(block: Any, columns: Array, width: int) -> Any:
    """A wider CSR matrix, which has the block's columns at these places."""
    block = scipy.sparse.csr_array(block)
    places = columns.astype(block.indices.dtype)[block.indices]
    return scipy.sparse.csr_array((block.data, places, block.indptr), (block.shape[0], width))


def by_class(parts: Sequence[Any]) -> Any:
    """One explanation as it is, or several as rows by classes by names."""
    if len(parts) == 1:
        return parts[0]
    if not scipy.sparse.issparse(parts[0]):
        return np.stack(parts, axis=1)
    entries, (n_rows, width) = scipy.sparse.hstack(parts, format="csr").tocoo(), parts[0].shape
    return scipy.sparse.coo_array(
        (entries.data, (entries.row, *np.divmod(entries.col, width))), (n_rows, len(parts), width)
    )
