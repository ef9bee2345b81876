"""Terms that are piecewise polynomials, held as each row's piece and its place there."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

Array = np.ndarray
MOST_CELLS = 255


class Patch(NamedTuple):
    """In each cell, every term is a combination of 1, u, v and uv. With v = u^2 that makes a cubic.

    places: rows by (u, v).
    table: cells by those four by terms.
    """

    terms: slice
    cells: Array
    places: Array
    table: Array

    @property
    def flat_table(self) -> Array:
        return self.table.reshape(-1, self.table.shape[2])

    def take(self, rows: slice | Array) -> "Patch":
        cells, places = (np.ascontiguousarray(array[rows]) for array in (self.cells, self.places))
        return self._replace(cells=cells, places=places)

    def times(self, other: "Patch") -> "Patch":
        """All products of two patches that use 1 and u alone, and have `MOST_CELLS` at most."""
        cells = self.cells * np.uint8(len(other.table)) + other.cells
        table = np.einsum("aui,bvj->abvuij", self.table[:, :2], other.table[:, :2])
        places = np.column_stack([self.places[:, 0], other.places[:, 0]])
        return Patch(slice(0), cells, places, table.reshape(len(self.table) * len(other.table), 4, -1))

    def _locals(self) -> Array:
        values = np.ones((len(self.cells), 4))
        values[:, 1:3], values[:, 3] = self.places, self.places[:, 0] * self.places[:, 1]
        return values

    def local_matrix(self) -> Any:
        """Sparse, with the rows of `flat_table` as its columns."""
        n_rows, columns = len(self.cells), 4 * self.cells.astype(np.intp)[:, None] + np.arange(4)
        entries = (self._locals().ravel(), columns.ravel(), np.arange(0, 4 * n_rows + 1, 4))
        return scipy.sparse.csr_array(entries, shape=(n_rows, 4 * len(self.table)))

    def values(self) -> Array:
        """Rows by terms."""
        if len(self.cells) * self.table.shape[2] < 20_000:  # Spares the making of a sparse matrix.
            return np.einsum("ik,ikj->ij", self._locals(), self.table[self.cells])
        return self.local_matrix() @ self.flat_table
