"""Some numeric columns of a table as they stand, gaps and all, read in blocks of rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from minrisk.data import storage
from minrisk.data.table import Table
from minrisk.runtime.threads import chunks, split_evenly

Array = np.ndarray
_ENTRIES_PER_BLOCK, _MOST_BLOCKS = 2**20, 32


class NotFinite(ArithmeticError):
    """A pass met a value that it cannot use. Its caller knows the table, and finds out which."""


class Numbers:
    """`values` is a dense matrix, a CSR matrix or a list of columns. It may be the user's."""

    def __init__(self, values: Any, n_rows: int) -> None:
        self.values, self.n_rows, self.is_sparse = values, n_rows, scipy.sparse.issparse(values)
        self.width = len(values) if isinstance(values, list) else values.shape[1]
        self.n_entries = values.nnz if self.is_sparse else n_rows * self.width
        self.is_small = self.n_entries <= storage.SMALL

    @classmethod
    def of(cls, table: Table, positions: Array) -> "Numbers":
        matrix = table.matrix
        if matrix is not None and len(positions) == table.n_columns:
            return cls(matrix, table.n_rows)
        if matrix is None or (isinstance(matrix, np.ndarray) and matrix.flags.f_contiguous):
            return cls([table.numbers(j) for j in positions.tolist()], table.n_rows)
        return cls(matrix[:, positions], table.n_rows)

    def split(self, result_size: int) -> list[slice]:
        """Row blocks that depend on the shape alone, and whose results stay small beside the data."""
        wanted = min(self.n_entries // _ENTRIES_PER_BLOCK, self.n_entries // (32 * result_size + 1))
        return split_evenly(self.n_rows, 1 if self.is_small else min(max(wanted // 2 * 2, 2), _MOST_BLOCKS))

    def rows_per(self, n_entries: int) -> int:
        return max(n_entries * self.n_rows // max(self.n_entries, 1), 1)

    def block(self, rows: slice) -> Any:
        """Rows by columns in float64, to be read only. A sparse one has its duplicate entries added up."""
        if isinstance(self.values, list):
            return np.array([column[rows] for column in self.values], dtype=np.float64).T
        if not self.is_sparse:
            return self.values[rows].astype(np.float64, copy=False)
        block = self.values[rows].astype(np.float64)
        block.sum_duplicates()
        return block

    def dense_block(self, rows: slice) -> Array:
        return self.block(rows).toarray() if self.is_sparse else self.block(rows)

    def by_rows(self, rows: slice, least: int = 64) -> Iterator[tuple[slice, Array]]:
        """Runs of these rows, counted from the first, each as a C-ordered matrix until the next."""
        from minrisk.data.turning import copy_to_rows
        from minrisk.runtime.compiler import frozen

        values, n_rows = self.compiled.dense.values, rows.stop - rows.start
        if self.compiled.by_row:
            yield slice(0, n_rows), values[rows]
            return
        buffer = np.empty((min(max(2**16 // self.width, least), n_rows), self.width))
        for part in chunks(slice(0, n_rows), len(buffer)):
            copy_to_rows(values, rows.start + part.start, matrix := buffer[: part.stop - part.start])
            yield part, frozen(matrix)

    @cached_property
    def compiled(self) -> Any:
        """A `Blocks`, whose `dense` or `sparse` is what kernels take."""
        from minrisk.data.blocks import Blocks

        stored = storage.Storage.intercept_only(self.n_rows)
        if self.is_sparse:
            stored.sparse = self.values
        else:
            stored.dense, stored.dense_terms = self.values, np.arange(1, self.width + 1)
        return Blocks(stored)
