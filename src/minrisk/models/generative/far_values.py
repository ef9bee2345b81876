"""Numbers so far from every class that their squared distances overflow."""

from typing import NamedTuple

import numpy as np

from minrisk.data.table import Table
from minrisk.errors import InputError

Array = np.ndarray
_MOST_SPREADS = 1e100  # Going further changes no probability.


class TooFar(InputError):
    """Scores overflowed, though every value is finite."""


class Reach(NamedTuple):
    """Numeric columns, each with a centre, and how far the classes spread from that."""

    positions: Array
    centres: Array
    spreads: Array

    def drawn_in(self, table: Table) -> Table:
        """A copy in which no value is too far."""
        low, high = ends = np.outer([-np.inf, np.inf], np.ones(table.n_columns))
        ends[:, self.positions] = self.centres + np.outer([-_MOST_SPREADS, _MOST_SPREADS], self.spreads)
        if table.is_sparse:
            matrix = table.matrix.astype(np.float64)
            matrix.data = np.clip(matrix.data, low[matrix.indices], high[matrix.indices])
            return Table(table.n_rows, table.names, matrix)
        if table.matrix is not None:
            return Table(table.n_rows, table.names, np.clip(table.matrix, low, high))
        columns = list(table.columns)
        for j in self.positions.tolist():
            columns[j] = np.clip(table.numbers(j), low[j], high[j])
        return Table(table.n_rows, table.names, columns=columns)
