"""The model matrix as it lies in memory: dense, categorical and sparse columns side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from minrisk.data.patches import Patch

# Up to this many entries NumPy on the expanded matrix is fast enough, and nothing is compiled.
SMALL = 2**19

Rows = slice | np.ndarray
_NO_TERMS = np.empty(0, dtype=np.intp)


class Averaged(NamedTuple):
    """Rows with an unseen level, whose indicators are the training shares of the levels."""

    terms: slice
    shares: np.ndarray
    rows: np.ndarray


@dataclass
class Storage:
    """Term 0 is the intercept. The arrays may be the user's, and are never written to.

    dense: a matrix or a list of columns, at `dense_terms`, which rise. Every use subtracts `centres` first.
    codes: one row per categorical column, whose levels are the terms in `level_terms`.
    sparse: CSR with a column for every term after the intercept, empty where another part has the term.
    patches: smooth terms. Code that reads the other parts itself must first have them `flattened`.
    """

    n_rows: int
    n_terms: int
    dense: np.ndarray | list[np.ndarray] | None
    dense_terms: np.ndarray
    centres: np.ndarray
    codes: np.ndarray | None = None
    level_terms: tuple[slice, ...] = ()
    sparse: Any = None
    averaged: tuple[Averaged, ...] = ()
    patches: tuple[Patch, ...] = ()
    is_partitioned = False

    @classmethod
    def intercept_only(cls, n_rows: int) -> "Storage":
        return cls(n_rows, 1, None, _NO_TERMS, np.empty(0))

    @property
    def is_small(self) -> bool:
        return self.n_rows * self.n_terms <= SMALL

    @property
    def is_all_dense(self) -> bool:
        return len(self.dense_terms) == self.n_terms - 1

    @property
    def indexed_per_row(self) -> float:
        """A row's levels and sparse entries, on average."""
        return len(self.level_terms) + (0 if self.sparse is None else self.sparse.nnz / self.n_rows)

    @property
    def by_row(self) -> bool:
        return isinstance(self.dense, np.ndarray) and self.dense.strides[0] > self.dense.strides[1]

    def dense_values(self, rows: Rows, columns: Rows | None = None) -> np.ndarray:
        """Uncentred dense values, rows by columns."""
        if isinstance(self.dense, np.ndarray):
            return self.dense[rows] if columns is None else self.dense[rows][:, columns]
        assert self.dense is not None
        chosen = (
            self.dense if columns is None else [self.dense[j] for j in np.arange(len(self.dense))[columns]]
        )
        return np.array([column[rows] for column in chosen], dtype=np.float64).T

    def take(self, rows: Rows) -> "Storage":
        """Some rows, of a table without unseen levels."""
        dense = self.dense
        if dense is not None:
            dense = dense[rows] if isinstance(dense, np.ndarray) else [column[rows] for column in dense]
        return replace(
            self,
            n_rows=len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows),
            dense=dense,
            codes=None if self.codes is None else np.ascontiguousarray(self.codes[:, rows]),
            sparse=None if self.sparse is None else self.sparse[rows],
            patches=tuple(patch.take(rows) for patch in self.patches),
        )

    def expand(self, rows: slice = slice(None)) -> np.ndarray:
        """A run of rows as a plain centred matrix, terms by rows."""
        start, stop, _ = rows.indices(self.n_rows)
        is_plain = self.is_all_dense and self.n_terms > 1 and self.sparse is None
        # Long rows are copied fastest in their own order.
        order: Any = "F" if self.n_terms > 16 and self.by_row else "C"
        matrix = (np.empty if is_plain else np.zeros)((self.n_terms, stop - start), order=order)
        matrix[0] = 1.0
        if self.sparse is not None:
            matrix[1:] = self.sparse[rows].T.toarray()
        if is_plain:
            np.subtract(self.dense_values(rows).T, self.centres[:, None], out=matrix[1:])
        elif self.dense is not None:
            matrix[self.dense_terms] = self.dense_values(rows).T - self.centres[:, None]
        if self.codes is not None:
            for terms, codes in zip(self.level_terms, self.codes):
                matrix[terms][codes[rows], np.arange(stop - start)] = 1.0
        for patch in self.patches:
            matrix[patch.terms] = patch.take(rows).values().T
        for terms, shares, unseen in self.averaged:
            matrix[terms, unseen[(unseen >= start) & (unseen < stop)] - start] = shares[:, None]
        return matrix

    @property
    def local(self) -> Any:
        """For `lazily` and `total`: itself, or each partition's."""
        return self

    def derived(self, change: Callable[["Storage"], "Storage"]) -> "Storage":
        """What `change` makes of it, row by row."""
        return change(self)

    def term_centres(self) -> np.ndarray:
        centres = np.zeros(self.n_terms)
        centres[self.dense_terms] = self.centres
        return centres

    def adapted(self, coef: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """From coefficients for terms less those centres, to a copy that gives the same scores here."""
        coef = coef.copy()
        coef[..., 0] -= coef @ (centres - self.term_centres())
        return coef

    def centred_on(self, centres: np.ndarray) -> "Storage":
        """With these centres for its terms. A sparse term that has one becomes dense."""
        is_sparse = centres != 0
        is_sparse[self.dense_terms] = False
        sparse_terms = np.flatnonzero(is_sparse)
        storage = self.with_dense(sparse_terms) if len(sparse_terms) else self
        return replace(storage, centres=centres[storage.dense_terms])

    def with_dense(self, terms: np.ndarray) -> "Storage":
        """The same matrix with these sparse terms held as dense columns, so that they can be centred."""
        stays = np.ones(self.n_terms - 1)
        stays[terms - 1] = 0.0
        columns = list(self.sparse[:, terms - 1].T.toarray(order="C"))
        return replace(self._plus_dense(terms, columns), sparse=self.sparse @ scipy.sparse.diags_array(stays))

    def flattened(self) -> "Storage":
        """The same matrix with its patches' terms as dense columns."""
        if not self.patches:
            return self
        terms = np.concatenate([np.r_[patch.terms] for patch in self.patches])
        columns = [column for patch in self.patches for column in np.ascontiguousarray(patch.values().T)]
        return replace(self._plus_dense(terms, columns), patches=())

    def _plus_dense(self, terms: np.ndarray, columns: list[np.ndarray]) -> "Storage":
        if self.dense is not None:
            columns += list(self.dense.T if isinstance(self.dense, np.ndarray) else self.dense)
        all_terms = np.concatenate([terms, self.dense_terms])
        order = np.argsort(all_terms)
        return replace(
            self,
            dense=[columns[j] for j in order],
            dense_terms=all_terms[order],
            centres=np.concatenate([np.zeros(len(terms)), self.centres])[order],
        )
